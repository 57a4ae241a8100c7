"""The demo's Prometheus watches a follower lag and then diverge, through the shipped rules."""

import contextlib
import json
import os
import re
import signal
import socket
import urllib.parse
from collections.abc import Iterator
from typing import Any

import pytest

from tests import proc
from tests.harness import RUNFILES, Bench, eventually, unused_port
from tests.operations.port import Port

DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((RUNFILES / "ops/monitoring/grafana/dashboards").glob("*.json"))
}
VARIABLES = {"$job": "mvx.*", "$instance": ".*", "$__rate_interval": "5m", "$__range": "5m"}


def queries() -> Iterator[str]:
    for dashboard in DASHBOARDS.values():
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                yield re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"])


def seven_unused_ports() -> int | None:
    first = unused_port()
    with contextlib.suppress(OSError, OverflowError):
        for port in range(first, first + 7):
            socket.create_server(("127.0.0.1", port)).close()
        return first
    return None


@pytest.mark.parametrize("name", ["mvx-divergence", "mvx-followers", "mvx-lag"])
def test_dashboard_explains_itself(name: str) -> None:
    dashboard = DASHBOARDS[name]
    variables = [variable["name"] for variable in dashboard["templating"]["list"]]
    assert (dashboard["schemaVersion"], variables) == (39, ["datasource", "job", "instance"])
    for panel in dashboard["panels"]:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]


def test_alerts_fire_and_every_panel_has_data(bench: Bench) -> None:
    first = eventually("ports", seven_unused_ports)
    bench.environment["TMPDIR"] = str(bench.work)
    demo = bench.start("ops/demo", "--first-port", first, cwd=RUNFILES)
    demo.until_printed("Ctrl-C")
    prometheus = Port(first + 6)

    def query(expression: str) -> list[Any]:
        status, body = prometheus.get("/api/v1/query?query=" + urllib.parse.quote(expression))
        assert status == 200, body
        return [row for row in json.loads(body)["data"]["result"] if row["value"][1] != "NaN"]

    def await_alert(name: str) -> None:
        demo.until(name, lambda: query(f'ALERTS{{alertname="{name}", alertstate="firing"}}'))

    demo.until("all three to be scraped", lambda: query("count(mvx_build_info) == 3"))
    [daemon] = re.findall(r"kill -INT (\d+)", demo.stdout)
    [variant] = filter(proc.tracer, proc.descendants(int(daemon)))
    monitor = proc.tracer(variant)

    os.kill(monitor, signal.SIGSTOP)
    await_alert("MvxFollowerLagging")
    os.kill(monitor, signal.SIGCONT)

    # Made by the server, so that no buffer holds a second copy.
    redis = ("redis-cli", "-p", first)
    bench.run(*redis, "set", "victim", "first half, ")
    bench.run(*redis, "append", "victim", "second half")
    address = proc.find(variant, b"first half, second half")
    assert address
    proc.poke(variant, address, b"F")
    bench.run(*redis, "get", "victim")
    await_alert("MvxDivergence")
    await_alert("MvxDivergenceSeenByFollower")

    # Like any opening of a file to write, this waits in lockstep.
    bench.run(*redis, "save")
    for expression in queries():
        demo.until(expression, lambda expression=expression: query(expression))

    started = proc.descendants(demo.pid)
    demo.signal(signal.SIGINT)
    demo.ends()
    eventually("all to end", lambda: all(map(proc.has_ended, started)))
    assert not list(bench.work.iterdir())
