"""Metrics, health, the status page and JSON logs tell the truth, and none of the program's data."""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from typing import Any

from tests import proc
from tests.harness import FAILED, FOLLOWER, MVXCTL, PATIENCE, PROBES, Bench, Daemon, Job, eventually
from tests.operations.port import Port

WAITER = ("sh", "-c", "kill -0 $$; echo ready; read -r line")


def follower(bench: Bench, *flags: str) -> Daemon:
    return bench.follower(via=["sh", "-c", f'exec "$@" {" ".join(flags)}', "sh"])


def waiting_run(bench: Bench, *arguments: str | Path, **options: Any) -> Job:
    run = bench.leader(*arguments, **options)
    run.until_printed("ready")
    return run


def assert_well_formed(port: Port) -> None:
    text = port.get("/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_leaders_metrics_agree_with_its_report(bench: Bench) -> None:
    port, daemon = Port(), bench.follower()
    run = waiting_run(bench, port.flag, *WAITER, followers=[daemon])
    assert_well_formed(port)
    assert port.value("mvx_follower_info", follower=daemon.address) == 1
    assert port.value("mvx_follower_up", follower=daemon.address) == 1
    assert port.value("mvx_divergences_total", kind="data") == 0
    assert port.value("mvx_stream_bytes_total") > 1 << 20  # It has been sent libc.
    assert port.value("mvx_certificate_expiry_timestamp_seconds") > 0
    waits, calls = port.value("mvx_lockstep_wait_seconds_count"), port.value("mvx_syscalls_total")
    run.feed("\n")
    counted = run.verified().report["calls"]
    assert 0 < waits <= calls <= counted["agent"] + counted["monitor"]


def test_stops_show_where_the_time_goes(bench: Bench) -> None:
    port, control = Port(), bench.work / "control"
    script = "for i in $(seq 400); do kill -0 $$; done; echo ready; read -r line"
    run = waiting_run(bench, port.flag, "--control", control, "sh", "-c", script)
    assert port.value("mvx_stops_total", cause="kill") == 400
    assert port.value("mvx_stop_waits_total", cause="kill") == 400
    waited = port.value("mvx_stop_wait_seconds_total", cause="kill")
    assert 0 < waited < port.value("mvx_stop_seconds_total", cause="kill")
    assert port.value("mvx_stops_total", cause="cpuid") > 0
    table = bench.run(MVXCTL, "status", "--control", control).partition("STOPS FOR")[2]
    assert re.search(r"^kill +400 +[\d.]+ s +400 ", table, re.MULTILINE)
    run.feed("\n")
    seconds = [stop["seconds"] for stop in run.verified().report["stops"]]
    assert seconds == sorted(seconds, reverse=True)


def test_lag_belongs_to_the_slow_follower(bench: Bench) -> None:
    port, slow, quick = Port(), bench.follower(), bench.follower()
    flags = (port.flag, "--follower-timeout=1h")
    run = waiting_run(bench, *flags, *WAITER, followers=[slow, quick])
    [monitor] = {proc.tracer(pid) for pid in slow.variants()}
    bench.run("kill", "-STOP", monitor)
    eventually("the stop", lambda: proc.status(monitor)["State"].startswith("T"))
    run.feed("\n")
    eventually("lag", lambda: port.value("mvx_follower_lag_seconds", follower=slow.address) > 0.2)
    assert port.value("mvx_follower_lag_bytes", follower=slow.address) > 0
    eventually("no lag", lambda: port.value("mvx_follower_lag_bytes", follower=quick.address) == 0)
    bench.run("kill", "-CONT", monitor)
    run.verified()


def test_health_follows_losses(bench: Bench) -> None:
    port, daemons = Port(), [bench.follower(), bench.follower()]
    waiting_run(bench, port.flag, "--min-followers=0", *WAITER, followers=daemons)
    assert port.get("/healthz") == (200, "Protected: 2 of 2 followers checking.\n")
    daemons[0].kill()
    eventually("a loss", lambda: port.value("mvx_follower_up") == 1)
    assert port.get("/healthz") == (200, "Degraded: 1 of 2 followers checking.\n")
    daemons[1].kill()
    eventually("no protection", lambda: port.get("/healthz")[0] == 503)


def test_both_sides_show_a_divergence_without_its_data(bench: Bench) -> None:
    leaders, followers = Port(), Port()
    daemon = follower(bench, followers.flag, "--log-format=json")
    assert_well_formed(followers)
    assert followers.value("mvx_divergences_total") == 0
    shell = shutil.copy("/bin/sh", bench.work / "<b>\x1b")
    script = f"{PROBES / 'leak'} code write; echo ready; read -r line"
    flags = (leaders.flag, "--on-divergence=alert", "--log-format=json")
    run = waiting_run(bench, *flags, shell, "-c", script, followers=[daemon])

    eventually("the run's end", lambda: followers.value("mvx_runs_total", outcome="diverged"))
    for port in (leaders, followers):
        assert port.value("mvx_divergences_total", kind="data") == 1
        page = port.get("/")[1]
        assert "<td>data<td>write" in page and "secret" not in page
    assert "mvx-leader: _b__<" in leaders.get("/")[1]
    for job in (run, daemon):
        entries = [json.loads(line) for line in job.stderr.splitlines()]
        [entry] = [entry for entry in entries if entry.get("event") == "divergence"]
        assert (entry["level"], entry["kind"], entry["syscall"]) == ("error", "data", "write")
    assert "secret" not in daemon.stderr


def test_follower_counts_its_runs_and_drains(bench: Bench) -> None:
    port = Port()
    daemon = follower(bench, port.flag, "--max-runs=1", "--transport=grpc")
    bench.leader("true", followers=[daemon]).verified()
    eventually("the first run's end", lambda: port.value("mvx_runs_total", outcome="ended"))
    run = waiting_run(bench, *WAITER, followers=[daemon])
    eventually("the transport", lambda: port.value("mvx_runs_connected", transport="grpc"))
    eventually("the name", lambda: f'mvx_runs_named{{name="{WAITER[0]}"}}' in port.samples())
    bench.leader("true", followers=[daemon]).ends(FAILED)
    eventually("the refusal", lambda: port.value("mvx_runs_total", outcome="refused"))
    assert (port.value("mvx_runs_active"), port.get("/healthz")[0]) == (1, 200)
    daemon.signal(signal.SIGTERM)
    eventually("draining", lambda: port.get("/healthz")[0] == 503)
    run.feed("\n")
    run.verified()
    daemon.ends()


def test_follower_without_usable_credentials_is_not_healthy(bench: Bench) -> None:
    port = Port()
    follower(bench, port.flag)
    assert port.get("/healthz")[0] == 200
    (bench.credentials("127.0.0.1") / "key.pem").unlink()
    assert port.get("/healthz")[0] == 503


def test_program_gets_its_signals_and_no_descriptor_of_the_port(bench: Bench) -> None:
    script = "trap 'exit 3' TERM; ls /proc/$$/fd; echo ready; read -r line"
    run = waiting_run(bench, Port().flag, "sh", "-c", script)
    assert run.stdout.split() == ["0", "1", "2", "ready"]
    run.signal(signal.SIGTERM)
    eventually("the end", lambda: proc.has_ended(run.pid))
    run.verified(3)


def test_port_outlasts_bad_requests(bench: Bench) -> None:
    port = Port()
    waiting_run(bench, port.flag, *WAITER)

    def connect() -> socket.socket:
        return bench.enter_context(socket.create_connection(("127.0.0.1", port.number), PATIENCE))

    for _ in range(40):
        connect()
    for request, status in (
        (b"\xff\x00\n\n", b"400"),
        (b"POST / HTTP/1.1\r\n\r\n", b"405"),
        (b"GET /other HTTP/1.0\r\n\r\n", b"404"),
        (b"HEAD /metrics?x=1 HTTP/1.1\r\n\r\n", b"200"),
    ):
        client = connect()
        client.sendall(request)
        assert client.recv(4096).split()[1] == status
    with contextlib.suppress(ConnectionError):
        connect().sendall(b"x" * (1 << 20))
    assert port.get("/healthz")[0] == 200


def test_unusable_port_is_refused(bench: Bench) -> None:
    port = Port()
    with socket.create_server(("127.0.0.1", port.number)):
        assert "--metrics-listen" in bench.leader(port.flag, "true").ends(FAILED).stderr
    assert "port" in bench.start(FOLLOWER, "--metrics-listen=127.0.0.1").ends(FAILED).stderr
