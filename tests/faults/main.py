"""Injects faults into runs of a server under mvx, and checks that each ends as promised.

The server is Redis, unless you name another along with --write and --read. It starts in an empty
folder, on a host that has no network but loopback.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.faults.catalogue import FAULTS, Fault
from tests.faults.stage import Stage
from tests.faults.trial import run_trial
from tests.faults.workload import REDIS, Workload
from tests.harness import Bench

ROW = "{:<17} {:>5}  {:<26} {:>9}  {}"


def parse_arguments() -> tuple[argparse.Namespace, Workload]:
    parser = argparse.ArgumentParser(prog="faults", description=__doc__)
    names = [fault.name for fault in FAULTS]
    add = parser.add_argument
    add("--seed", type=int, default=1, help="of the first round (1)")
    add("--rounds", type=int, default=1, help="how often to inject each fault, with rising seeds")
    add("--fault", action="append", choices=names, metavar="NAME", help=", ".join(names))
    add("--follower-timeout", default="3s", metavar="DURATION", help="for silent faults (3s)")
    add("--write", metavar="COMMAND", help="stores $TOKEN, and succeeds once that is acknowledged")
    add("--read", metavar="COMMAND", help="prints all tokens, and fails until the server is up")
    add("--copy", metavar="COMMAND", help="has the server write its tokens from memory to a file")
    add("--volatile", action="store_true", help="the server forgets its tokens when it is killed")
    add("program", nargs=argparse.REMAINDER, help="the server and its arguments")
    options = parser.parse_args()
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (program or options.write or options.read or options.copy):
        return options, REDIS
    if not (program and options.write and options.read):
        parser.error("a program, --write and --read go together")
    if "/" in program[0]:
        program[0] = os.path.join(os.environ.get("BUILD_WORKING_DIRECTORY", Path.cwd()), program[0])
    durable = not options.volatile
    return options, Workload(tuple(program), options.write, options.read, durable, options.copy)


def report_trial(workload: Workload, fault: Fault, seed: int, follower_timeout: str) -> bool:
    detection, verdict = None, "ok"
    try:
        with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench:
            stage = Stage(bench, workload, f"{fault.name} {seed}", fault.followers)
            detection = run_trial(stage, fault, follower_timeout)
    except (AssertionError, OSError, subprocess.TimeoutExpired) as broken:
        # It may quote the program.
        verdict = "FAILED: " + ascii(str(broken).strip())[1:-1]
    shown = "-" if detection is None else f"{detection * 1000:.0f} ms"
    print(ROW.format(fault.name, seed, fault.promise.value, shown, verdict), flush=True)
    return verdict == "ok"


def main() -> int:
    options, workload = parse_arguments()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print(ROW.format("Fault", "Seed", "Promise", "Detection", "Result"))
    results = [
        report_trial(workload, fault, seed, options.follower_timeout)
        for seed in range(options.seed, options.seed + options.rounds)
        for fault in FAULTS
        if not options.fault or fault.name in options.fault
    ]
    print(f"{sum(results)} of {len(results)} runs ended as promised.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
