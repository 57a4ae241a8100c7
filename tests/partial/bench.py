"""Prints what a switch costs against dirty pages, and what nginx gains or loses by --partial."""

import argparse
import contextlib
import re
import signal
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests import proc
from tests.harness import Bench, Daemon, Word, unused_port
from tests.partial.gates import NGINX_GATES, PROGRAMS, train, train_nginx
from tests.web_servers import configure

SWITCHES = PROGRAMS / "switches"
# MiB of heap, and pages written between two gates.
SIZES = [(16, 0), (16, 10), (16, 100), (16, 1000), (256, 10)]
WEB_SECONDS = 2
# The page as it is, and a text that takes nginx a while to compress.
WORKS = {"static 4 KiB": "page", "gzip of 256 KiB": "text"}


def cpu_seconds(pid: int) -> float:
    """Of all threads of a process and its descendants."""
    total = 0
    for member in [pid, *proc.descendants(pid)]:
        for path in Path(f"/proc/{member}/task").glob("*/schedstat"):
            with contextlib.suppress(OSError):
                total += int(path.read_text().split()[0])
    return total / 1e9


def spread(values: Sequence[float], digits: int = 0) -> str:
    median, low, high = statistics.median(values), min(values), max(values)
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def measure_switches(bench: Bench, follower: Daemon, rounds: int) -> None:
    flags = train(bench, ["--partial", "Gate"], SWITCHES, 1, 1, 2, 1)
    # The method of tracking, and whether a call after each gate waits for the follower.
    columns = [("", 0), ("", 1), ("compare", 1)]
    print("| Heap | Pages written | No wait, µs | With a wait, µs | Without `PAGEMAP_SCAN`, µs |")
    print("|---|---|---|---|---|")
    for heap, pages in SIZES:
        cells = []
        for method, waits in columns:
            count = max(10, 320 // heap) if method else 10_000 // (pages + 20) + 20
            command: list[Word] = [SWITCHES, heap, pages, count, waits]
            environment = bench.environment | {"MVX_DIRTY_PAGES": method}
            times = []
            for _ in range(rounds):
                run = bench.leader(*flags, *command, followers=[follower], env=environment)
                times.append(float(run.verified().stdout) * 1e6)
            cells.append(spread(times))
        print(f"| {heap} MiB | {pages} | {' | '.join(cells)} |", flush=True)


def serve(
    bench: Bench, follower: Daemon, flags: Sequence[Word] | None, file: str
) -> tuple[float, float]:
    """Requests a second, and the follower's CPU seconds for each. No flags mean natively."""
    port = unused_port()
    command = configure(bench, "nginx", port)
    settings = bench.work / "settings"
    compress = "location /text { gzip on; gzip_types *; gzip_comp_level 6; } sendfile on;"
    settings.write_text(settings.read_text().replace("sendfile on;", compress))
    if flags is None:
        server = bench.start(*command)
    else:
        server = bench.leader(*flags, *command, followers=[follower])
    server.until_listening(port)
    load = ["wrk", "-t1", "-c10", "-HAccept-Encoding: gzip", f"http://127.0.0.1:{port}/{file}"]
    before = cpu_seconds(follower.pid)
    summary = bench.run(*load, f"-d{WEB_SECONDS}s")
    used = cpu_seconds(follower.pid) - before
    count = re.search(r"(\d+) requests in", summary)
    if not count or "Non-2xx" in summary:
        raise SystemExit(f"nginx did not answer as it should:\n{summary}")
    server.signal(signal.SIGTERM)
    server.ends()
    return int(count[1]) / WEB_SECONDS, used / int(count[1])


def measure_nginx(bench: Bench, follower: Daemon, rounds: int) -> None:
    parser = train_nginx(bench)
    modes: dict[str, list[Word]] = {
        "Whole": [],
        "Request line and headers": parser,
        "Request line": ["--partial", NGINX_GATES[1].split(",")[0], *parser[2:]],
        "A function that no request calls": ["--partial", "ngx_http_parse_chunked", *parser[2:]],
    }
    numbers = " ".join(str(number**3) for number in range(30_000))
    (bench.work / "text").write_text(numbers[: 256 << 10])
    print("| Work | Protected | Throughput, % of native | Follower CPU per request, µs |")
    print("|---|---|---|---|")
    for work, file in WORKS.items():
        shares: dict[str, list[float]] = {mode: [] for mode in modes}
        costs: dict[str, list[float]] = {mode: [] for mode in modes}
        for _ in range(rounds):
            native, _ = serve(bench, follower, None, file)
            for mode, flags in modes.items():
                rate, cost = serve(bench, follower, flags, file)
                shares[mode].append(100 * rate / native)
                costs[mode].append(cost * 1e6)
        for mode in modes:
            print(f"| {work} | {mode} | {spread(shares[mode], 1)} | {spread(costs[mode])} |")


def main() -> None:
    tables = {"switch": measure_switches, "nginx": measure_nginx}
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs for each figure")
    parser.add_argument("only", nargs="?", choices=tables, help="print only this table")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="mvx-bench-") as root, Bench(Path(root)) as bench:
        Path(root).chmod(0o755)  # nginx reads it after it has given up root.
        follower = bench.follower()
        for name, measure in tables.items():
            if options.only in {None, name}:
                measure(bench, follower, options.rounds)
                print()


if __name__ == "__main__":
    main()
