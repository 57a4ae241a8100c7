"""Runs the same work natively and under mvx, in turns, and prints the ratios with their spread."""

import argparse
import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.bench import chart
from tests.bench.costs import CPU, HEADING, Figure
from tests.bench.rows import GROUPS, Row
from tests.bench.servers import Server
from tests.harness import RUNFILES, Bench, Daemon, unused_port

NEEDED = ("redis-server", "redis-benchmark", "nginx", "lighttpd", "wrk", "xz")


def follower(bench: Bench, added_round_trip_ms: float) -> Daemon:
    daemon = bench.follower()
    if added_round_trip_ms:
        port, microseconds = unused_port(), round(added_round_trip_ms * 1000)
        target = daemon.address.rpartition(":")[2]
        line = bench.start(RUNFILES / "tests/bench/delay_line", port, target, microseconds // 2)
        line.until_listening(port)
        daemon.address = f"127.0.0.1:{port}"
    return daemon


@contextlib.contextmanager
def leaders_host(row: Row) -> Iterator[dict[str, Any]]:
    """Keeps one core for a server, and gives the options with which it starts there."""
    cores = os.sched_getaffinity(0)
    if not isinstance(row.work, Server) or len(cores) < 2:
        yield {}
        return
    own = {min(cores)}
    os.sched_setaffinity(0, cores - own)
    try:
        yield {"preexec_fn": lambda: os.sched_setaffinity(0, own)}
    finally:
        os.sched_setaffinity(0, cores)


def measure(row: Row, rounds: int) -> list[Figure]:
    with (
        leaders_host(row) as place,
        tempfile.TemporaryDirectory(prefix="mvx-bench-") as root,
        Bench(Path(root)) as bench,
    ):
        os.chmod(root, 0o755)  # Servers read it after they have given up root.
        followers = [follower(bench, row.added_round_trip_ms) for _ in range(row.followers)]
        native = functools.partial(bench.start, **place)
        protected = functools.partial(bench.leader, *row.flags, followers=followers, **place)
        protected("true").verified()  # Followers now have libc in their caches.
        pairs = [
            (row.work(bench, native, False), row.work(bench, protected, True))
            for _ in range(rounds)
        ]
    return [Figure(row.name, each, [each.compare(*pair) for pair in pairs]) for each in row.shown]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs for each row (3)")
    parser.add_argument("--chart", type=Path, help="draw the servers' CPU, as SVG")
    parser.add_argument(
        "only", nargs="*", help=f"a row's name or a part of it, or {', '.join(GROUPS)}"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("it takes at least one round")
    every = [row for rows in GROUPS.values() for row in rows]

    def named(word: str) -> list[Row]:
        exact = GROUPS.get(word) or [row for row in every if word == row.name]
        return exact or [row for row in every if word.lower() in row.name.lower()]

    for word in options.only:
        if not named(word):
            parser.error(f"no row is named by {word!r}")
    chosen = [row for word in options.only or [""] for row in named(word)]
    os.environ["PATH"] += ":/usr/sbin"
    if missing := [name for name in NEEDED if not shutil.which(name)]:
        raise SystemExit(
            f"bench: cannot find {', '.join(missing)}.\n"
            "Run tools/install_packages tools/packages/test.txt."
        )

    print(HEADING)
    figures: list[Figure] = []
    for row in chosen:
        found = measure(row, options.rounds)
        print("\n".join(figure.as_row() for figure in found), flush=True)
        figures += found
    if options.chart:
        folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
        servers = {row.name for row in GROUPS["servers"]}
        drawn = [each for each in figures if each.work in servers and each.measure == CPU]
        (folder / options.chart).write_text(chart.draw(drawn))


if __name__ == "__main__":
    main()
