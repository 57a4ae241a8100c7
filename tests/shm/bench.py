"""Times memcpy into an external segment: natively, through the catch-all and through the agent.

The program times itself, so the figures are the leader's variant's, with one embedded follower.
For the catch-all it makes libc's code writable, which keeps mvx from patching that. Unlike
--policy lockstep, this leaves --outputs as the only reason for a write to wait.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from tests.harness import Bench
from tests.shm.programs import PROGRAMS

SIZES = [1, 16, 256, 4 << 10, 64 << 10, 1 << 20, 4 << 20]
# The flag for --outputs, and whether the agent can be reached.
PATHS = {
    "native": (None, "patchable"),
    "catch-all": ("direct", "unpatchable"),
    "agent": ("direct", "patchable"),
    "agent, held": ("held", "patchable"),
}
ROW = "{:>8}" + " {:>12}" * (len(PATHS) + 1)


def measure(bench: Bench, path: str, seconds: float) -> list[float]:
    """Nanoseconds for a copy of each size."""
    outputs, code = PATHS[path]
    command = (PROGRAMS / "copy_cost", str(seconds), code, *SIZES)
    if outputs is None:
        job = bench.start(*command).ends()
    else:
        job = bench.leader("--outputs", outputs, *command).verified()
    return list(map(float, job.stdout.split()))


def scaled(value: float, units: dict[str, int]) -> str:
    unit = max(
        (name for name in units if units[name] <= value),
        key=units.__getitem__,
        default=next(iter(units)),
    )
    return f"{value / units[unit]:.3g} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts (3)")
    parser.add_argument("--seconds", type=float, default=0.1, help="at least, for each size (0.1)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, Bench(Path(root)) as bench:
        rounds = [
            {path: measure(bench, path, options.seconds) for path in PATHS}
            for _ in range(options.rounds)
        ]
    print(ROW.format("size", *PATHS, "agent's gain"))
    for row, size in enumerate(SIZES):
        times = {path: statistics.median(each[path][row] for each in rounds) for path in PATHS}
        cells = [
            scaled(time, {"ns": 1, "µs": 10**3, "ms": 10**6, "s": 10**9}) for time in times.values()
        ]
        gain = f"{times['catch-all'] / times['agent']:.1f}x"
        print(ROW.format(scaled(size, {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}), *cells, gain))


if __name__ == "__main__":
    main()
