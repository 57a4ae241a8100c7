"""Runs Redis under load while its two followers are killed and started again in turn.

No client may see an error, memory must stay flat, and corruption at the end must still be caught.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from tests import proc
from tests.harness import Bench, Job, unused_port
from tests.healing.load import KEYS, Load, ask, redis_command
from tests.healing.steering import Control

# How much more the last quarter of the run may take than the second.
ALLOWED_GROWTH_MIB = 16


def mebibytes(job: Job) -> float:
    """Of a command and all below it."""
    sizes = (proc.status(pid).get("VmRSS", "0") for pid in [job.pid, *proc.descendants(job.pid)])
    return sum(int(size.split()[0]) for size in sizes) / 1024


def check_flat(name: str, sizes: list[float]) -> None:
    quarter = len(sizes) // 4
    early, late = (
        statistics.median(sizes[quarter : 2 * quarter]),
        statistics.median(sizes[-quarter:]),
    )
    print(f"{name}: {early:.0f} MiB in the second quarter, and {late:.0f} MiB in the last.")
    assert late - early <= ALLOWED_GROWTH_MIB, f"{name} has grown"


def check_detection(run: Job, port: int) -> None:
    ask(port, "set key balance-100")
    (variant,) = run.variants()
    while address := proc.find(variant, b"balance-100"):
        proc.poke(variant, address, b"balance-999")
    assert ask(port, "get key") == b"", "a corrupted reply got out"
    print(f"Corruption of the leader was caught at {run.diverged()['syscall']}.")


def soak(bench: Bench, turns: int, period: float) -> None:
    daemons, control, port = [bench.follower(), bench.follower()], Control(bench), unused_port()
    command = redis_command(port, "--enable-debug-command", "yes")
    run = bench.leader(control.flag, "--min-followers=1", *command, followers=daemons)
    run.until_listening(port)
    ask(port, f"debug populate {KEYS} load 1024")
    leader, followers, absences = [], [], []
    with Load(port, pause=0.005) as load:
        for turn in range(turns):
            began, index = time.monotonic(), turn % 2
            daemons[index].kill()
            daemons[index] = bench.follower(port=daemons[index].port)
            run.until("the join", lambda n=turn: run.stderr.count("has joined") > n)
            absences.append(time.monotonic() - began)
            time.sleep(max(0, began + period - time.monotonic()))
            load.check()
            leader.append(mebibytes(run))
            followers.append(sum(map(mebibytes, daemons)))
    print(f"{load.requests} requests, no error; the longest wait was {load.longest_wait:.3f} s.")
    print(f"{turns} joins; a follower was out for {max(absences):.1f} s at most.")
    check_flat("The leader's host", leader)
    check_flat("Both followers", followers)
    check_detection(run, port)


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--turns", type=int, default=80, help="how many followers to kill (80)")
    parser.add_argument("--period", type=float, default=15, help="seconds between kills (15)")
    options = parser.parse_args()
    if options.turns < 4:
        parser.error("--turns must be at least 4")
    with tempfile.TemporaryDirectory(prefix="mvx-soak-") as root, Bench(Path(root)) as bench:
        soak(bench, options.turns, options.period)


if __name__ == "__main__":
    main()
