"""Runs the same work natively and under mvx, in turns, and prints the ratios with their spread."""

import argparse
import functools
import os
import shutil
import tempfile
from pathlib import Path

from tests.bench import chart
from tests.bench.costs import HEADING, Figure
from tests.bench.rows import GROUPS, Row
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


def measure(row: Row, rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory(prefix="mvx-bench-") as root, Bench(Path(root)) as bench:
        os.chmod(root, 0o755)  # Servers read it after they have given up root.
        followers = [follower(bench, row.added_round_trip_ms) for _ in range(row.followers)]
        protected = functools.partial(bench.leader, *row.flags, followers=followers)
        protected("true").verified()  # Followers now have libc in their caches.
        pairs = [
            (row.work(bench, bench.start, False), row.work(bench, protected, True))
            for _ in range(rounds)
        ]
    figures = []
    for each, goal in row.goals.items():
        values = [ours[each] / (1 if each.unit else native[each]) for native, ours in pairs]
        figures.append(Figure(row.name, each, values, goal))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs for each row (3)")
    parser.add_argument("--chart", type=Path, help="draw the ratios that have a goal, as SVG")
    parser.add_argument(
        "only", nargs="*", help=f"a row's name or a part of it, or {', '.join(GROUPS)}"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("it takes at least one round")
    every = [row for rows in GROUPS.values() for row in rows]

    def named(word: str) -> list[Row]:
        exact = GROUPS.get(word) or [row for row in every if word == row.name]
        return exact or [row for row in every if word.lower() in row.name]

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
        (folder / options.chart).write_text(chart.draw(figures))


if __name__ == "__main__":
    main()
