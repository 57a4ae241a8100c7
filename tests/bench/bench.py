"""Runs the same work natively and under mvx, in turns, and prints the ratios with their spread."""

import argparse
import contextlib
import functools
import os
import re
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests import proc
from tests.harness import RUNFILES, Bench, Job, Word, unused_port
from tests.web_servers import configure

Start = Callable[..., Job]
# What one run cost, by the name of the measure.
Costs = dict[str, float]
Work = Callable[[Bench, Start], Costs]

REDIS_REQUESTS = 100_000
WEB_SECONDS = 2


def cpu_seconds(job: Job) -> float:
    """Of a server, and for a leader of its monitor too. Followers are daemons of their own."""
    ticks = 0
    for pid in [job.pid, *proc.descendants(job.pid)]:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def load_redis(bench: Bench, port: int) -> int:
    bench.run("redis-benchmark", "-p", port, "-q", "-t", "set,get", "-n", REDIS_REQUESTS)
    return 2 * REDIS_REQUESTS


def load_web(bench: Bench, port: int) -> int:
    summary = bench.run("wrk", "-t1", "-c10", f"-d{WEB_SECONDS}s", f"http://127.0.0.1:{port}/page")
    count = re.search(r"(\d+) requests in", summary)
    if not count or "Non-2xx" in summary:
        raise SystemExit(f"the server did not answer as it should:\n{summary}")
    return int(count[1])


def serve(name: str, bench: Bench, start: Start) -> Costs:
    port = unused_port()
    if name == "redis":
        server = start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    else:
        server = start(*configure(bench, name, port))
    server.until_listening(port)
    cpu, began = cpu_seconds(server), time.monotonic()
    requests = (load_redis if name == "redis" else load_web)(bench, port)
    costs = {
        "leader-host CPU per request": (cpu_seconds(server) - cpu) / requests,
        "time per request": (time.monotonic() - began) / requests,
    }
    server.signal(signal.SIGTERM)
    server.ends()
    return costs


def run_through(command: list[Word], bench: Bench, start: Start) -> Costs:
    began = time.monotonic()
    start(*command).ends()
    return {"time": time.monotonic() - began}


def rows() -> Iterator[tuple[str, list[str], Work]]:
    """Each row's name, mvx's flags for it, and its work."""
    for server in ("redis", "nginx", "lighttpd"):
        for outputs in ("direct", "held"):
            yield f"{server}, {outputs}", ["--outputs", outputs], functools.partial(serve, server)
    yield "getppid", [], functools.partial(run_through, [RUNFILES / "tests/bench/cheap_calls"])
    forks: list[Word] = ["sh", "-c", "for i in $(seq 100); do /bin/true; done"]
    yield "fork and exec", [], functools.partial(run_through, forks)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs for each row")
    parser.add_argument("--followers", type=int, default=1, help="daemons, reached over gRPC")
    parser.add_argument("only", nargs="*", help="run only the rows whose names have these words")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mvx-bench-")))
        root.chmod(0o755)  # Servers read it after they have given up root.
        bench = stack.enter_context(Bench(root))
        followers = [bench.follower() for _ in range(options.followers)]
        print("| Work | Measure | Times native | Range |\n|---|---|---|---|")
        for name, flags, work in rows():
            if options.only and not any(word in name for word in options.only):
                continue
            protected = functools.partial(bench.leader, *flags, followers=followers)
            pairs = [
                (work(bench, bench.start), work(bench, protected)) for _ in range(options.rounds)
            ]
            for measure in pairs[0][0]:
                ratios = [ours[measure] / native[measure] for native, ours in pairs]
                spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
                median = statistics.median(ratios)
                print(f"| {name} | {measure} | {median:.2f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
