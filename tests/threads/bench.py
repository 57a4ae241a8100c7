"""Times a mutex natively and in each thread mode, in turns, and prints the ratios to native.

The program times itself, so the figures are the leader's variant's. Elapsed time includes waiting
for followers that are --max-lag behind; processor time does not.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from tests.harness import RUNFILES, Bench

MODES = ("serial", "wall-of-clocks", "partial-order", "total-order")
# Threads, and locks among them.
CASES = {"uncontended": (1, 1), "a lock each": (4, 4), "contended": (4, 1)}
ROW = "{:<12} {:<15} {:>22} {:>22}"

# Nanoseconds for a lock and unlock: elapsed, and of processor time.
Cost = list[float]


def measure(bench: Bench, mode: str | None, case: str, options: argparse.Namespace) -> Cost:
    threads, locks = CASES[case]
    command = (RUNFILES / "tests/threads/lock_cost", threads, locks, options.locks // threads)
    if mode is None:
        job = bench.start(*command).ends()
    else:
        flags = ("--threads", mode, "--local-followers", options.followers)
        job = bench.leader(*flags, *command).verified()
    return [float(word) for word in job.stdout.split()]


def spread(values: list[float], unit: str) -> str:
    return f"{statistics.median(values):.1f}{unit} ({min(values):.1f}-{max(values):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="runs for each figure (5)")
    parser.add_argument("--locks", type=int, default=1_000_000, help="taken in a run (1000000)")
    parser.add_argument("--followers", type=int, default=1, help="embedded followers (1)")
    parser.add_argument("--mode", action="append", choices=MODES, help="all, unless given")
    options = parser.parse_args()
    if min(options.rounds, options.followers) < 1 or options.locks < 4:
        parser.error("it takes at least one round, one follower and four locks")
    modes = options.mode or MODES

    print(ROW.format("Locks", "Mode", "Elapsed (range)", "Processor (range)"))
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench:
        for case in CASES:
            rounds = [
                {mode: measure(bench, mode, case, options) for mode in (None, *modes)}
                for _ in range(options.rounds)
            ]
            native = [spread([each[None][i] for each in rounds], " ns") for i in range(2)]
            print(ROW.format(case, "native", *native))
            for mode in modes:
                ratios = [[each[mode][i] / each[None][i] for each in rounds] for i in range(2)]
                print(ROW.format("", mode, *(spread(each, "x") for each in ratios)), flush=True)


if __name__ == "__main__":
    main()
