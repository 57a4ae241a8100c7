"""Servers under load."""

import csv
import random
import re
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tests.bench import costs
from tests.harness import RUNFILES, Bench, Job, Word, unused_port
from tests.healing.load import redis_command
from tests.operations.port import Port
from tests.web_servers import configure

Start = Callable[..., Job]

PAGE_SIZE = 4096
MILLISECONDS = {"us": 1e-3, "ms": 1, "s": 1e3}


class Served(NamedTuple):
    """What a client saw. Latencies are in milliseconds."""

    requests: int
    seconds: float
    median_latency: float
    tail_latency: float

    def requests_in(self, seconds: float) -> int:
        # The client counts whole milliseconds.
        return int(seconds * self.requests / max(self.seconds, 0.001))


@dataclass(frozen=True)
class Server:
    name: str
    connections: int
    seconds: int = 2
    # For web servers: how many different pages are asked for, and whether connections are kept.
    pages: int = 1
    keep_alive: bool = True
    # Requests in each second. With 0, each client asks again as soon as it is answered.
    rate: int = 0
    # For Redis: more flags of redis-benchmark.
    client_flags: tuple[str, ...] = ()

    def __call__(self, bench: Bench, start: Start, protected: bool) -> costs.Costs:
        port, metrics = unused_port(), Port()
        server = start(*([metrics.flag] if protected else []), *self._command(bench, port))
        server.until_listening(port)
        load = self._warm_up(bench, port)

        def streamed() -> float:
            sent = metrics.samples().items() if protected else []
            return max((size for name, size in sent if "stream_bytes" in name), default=0)

        cpu, stream = costs.tree_cpu_seconds(server.pid), streamed()
        own_cpu = costs.own_cpu_seconds(server.pid)
        served = load()
        cpu = costs.tree_cpu_seconds(server.pid) - cpu
        own_cpu = costs.own_cpu_seconds(server.pid) - own_cpu
        found = {
            costs.CPU: cpu / served.requests,
            costs.MONITOR_CPU: (own_cpu if protected else cpu) / served.requests,
            costs.REQUEST_TIME: served.seconds / served.requests,
            costs.MEDIAN_LATENCY: served.median_latency,
            costs.TAIL_LATENCY: served.tail_latency,
            costs.STREAM: (streamed() - stream) / served.requests,
            costs.MEMORY: costs.peak_mebibytes(server.pid),
            costs.HOST_MEMORY: costs.tree_mebibytes(server.pid),
        }
        stop(server, protected)
        return found

    def _command(self, bench: Bench, port: int) -> list[Word]:
        if self.name == "redis":
            return redis_command(port, "--unixsocket", "redis.sock")
        for number in range(self.pages):
            (bench.work / f"{number}.html").write_bytes(random.Random(number).randbytes(PAGE_SIZE))
        return [*configure(bench, self.name, port)]

    def _warm_up(self, bench: Bench, port: int) -> Callable[[], Served]:
        """Returns the load that is to be measured."""
        if self.rate:
            self._load_steadily(bench, port, 1)
            return lambda: self._load_steadily(bench, port, self.seconds)
        if self.name != "redis":
            self._load_web(bench, port, 1)
            return lambda: self._load_web(bench, port, self.seconds)
        # Its client takes a number of requests, and policies differ many times in speed.
        first = self._load_redis(bench, port, 10 * self.connections)
        second = self._load_redis(bench, port, max(first.requests_in(0.3), first.requests))
        # With too few requests, connecting would be much of the cost.
        count = max(second.requests_in(self.seconds), 40 * self.connections)
        return lambda: self._load_redis(bench, port, count)

    def _load_steadily(self, bench: Bench, port: int, seconds: int) -> Served:
        web_request = "GET /0.html HTTP/1.1\r\nHost: bench\r\n\r\n"
        request = "set key value\r\n" if self.name == "redis" else web_request
        client = RUNFILES / "tests/bench/steady_client"
        replies, median, tail = bench.run(client, port, self.rate, seconds, request).split()
        return Served(int(replies), seconds, float(median), float(tail))

    def _load_redis(self, bench: Bench, port: int, requests: int) -> Served:
        each = requests // 2
        flags: list[Word] = ["-p", port, "-t", "set,get", "-c", self.connections, "-n", each]
        flags += self.client_flags
        tests = list(csv.DictReader(bench.run("redis-benchmark", "--csv", *flags).splitlines()))
        return Served(
            2 * each,
            sum(each / float(test["rps"]) for test in tests),
            statistics.mean(float(test["p50_latency_ms"]) for test in tests),
            statistics.mean(float(test["p99_latency_ms"]) for test in tests),
        )

    def _load_web(self, bench: Bench, port: int, seconds: int) -> Served:
        flags: list[Word] = ["--latency", "-t1", f"-c{self.connections}", f"-d{seconds}s"]
        if not self.keep_alive:
            flags += ["-H", "Connection: close"]
        if self.pages > 1:
            script = bench.work / "pages.lua"
            script.write_text(
                "local n = 0\nrequest = function()\n"
                f"  n = (n + 1) % {self.pages}\n"
                "  return wrk.format(nil, '/' .. n .. '.html')\nend\n"
            )
            flags += ["-s", script]
        summary = bench.run("wrk", *flags, f"http://127.0.0.1:{port}/0.html")
        total = re.search(r"(\d+) requests in ([\d.]+)s", summary)
        if not total or "Non-2xx" in summary or "Socket errors" in summary:
            raise SystemExit(f"{self.name} did not answer as it should:\n{summary}")
        median, tail = (
            float(number) * MILLISECONDS[unit]
            for number, unit in re.findall(r"(?:50|99)%\s+([\d.]+)(\w+)", summary)
        )
        return Served(int(total[1]), float(total[2]), median, tail)


def stop(server: Job, protected: bool) -> None:
    server.signal(signal.SIGTERM)
    if protected:
        server.verified()
    else:
        server.ends()


def udp_echo(bench: Bench, start: Start, protected: bool) -> costs.Costs:
    echoes, port, requests = RUNFILES / "tests/bench/echoes", unused_port(), 100_000
    server = start(echoes, "serve", port)
    server.until_printed("ready")
    bench.run(echoes, "ask", port, 1000)
    cpu, began = costs.tree_cpu_seconds(server.pid), time.monotonic()
    bench.run(echoes, "ask", port, requests)
    found = {
        costs.REQUEST_TIME: (time.monotonic() - began) / requests,
        costs.CPU: (costs.tree_cpu_seconds(server.pid) - cpu) / requests,
    }
    server.signal(signal.SIGTERM)
    server.ends(128 + signal.SIGTERM if protected else -signal.SIGTERM)
    return found


def idle_redis(bench: Bench, start: Start, protected: bool) -> costs.Costs:
    if not protected:
        return {}
    port = unused_port()
    server = start(*redis_command(port))
    server.until_listening(port)
    time.sleep(1)  # Its timer's calls take a few rounds to reach the agent.
    cpu, began = costs.own_cpu_seconds(server.pid), time.monotonic()
    time.sleep(3)
    share = (costs.own_cpu_seconds(server.pid) - cpu) / (time.monotonic() - began)
    stop(server, protected)
    return {costs.IDLE_CPU: 100 * share}
