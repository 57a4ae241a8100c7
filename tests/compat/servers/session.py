"""One server's life inside the jail: it is set up, started, questioned and stopped.

usage: session.py PLAN [LAUNCHER...]

The jail may not see the checkout, so this file is copied in, and imports nothing of the project's.
PLAN is a `Server` as JSON. The output has one line that starts with RESULT.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

RESULT = "session result: "
REPORT = Path("/tmp/report.json")
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Step:
    """A client's command, for bash, and everything that it must print."""

    command: str
    answer: str = ""


@dataclass(frozen=True, kw_only=True)
class Server:
    """Commands run in /tmp/work, which is also where `files` go."""

    name: str
    packages: Sequence[str]
    files: Mapping[str, str] = field(default_factory=dict)
    setup: str = ""  # For bash. It is never run under mvx.
    companion: str = ""  # A native server that this one needs, such as a proxy's origin.
    command: str  # It must stay in the foreground.
    flags: Sequence[str] = ()  # What mvx-leader needs for this server.
    probe: Step  # The server is up once this gets its answer.
    workload: Sequence[Step]  # Only these are timed.
    stop_signal: int = signal.SIGTERM
    clean_status: int = 0  # As a shell gives it.


class Failure(Exception):
    pass


def _first_difference(output: str, answer: str) -> str:
    pairs = zip_longest(output.splitlines(keepends=True), answer.splitlines(keepends=True))
    for number, (got, wanted) in enumerate(pairs, 1):
        if got != wanted:
            return f"line {number} is {got or ''!r:.100}, not {wanted or ''!r:.100}"
    return ""


def _bash(script: str) -> str:
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(command, capture_output=True, errors="replace")
    if done.returncode:
        complaint = " ".join((done.stderr or done.stdout).split())[-200:]
        raise Failure(f"`{textwrap.shorten(script, 50)}` has status {done.returncode}: {complaint}")
    return done.stdout


def _take(step: Step) -> None:
    if (output := _bash(step.command)) != step.answer:
        name = textwrap.shorten(step.command, 50)
        raise Failure(f"wrong answer to `{name}`: {_first_difference(output, step.answer)}")


def _await_start(probe: Step, process: subprocess.Popen[bytes]) -> None:
    """Only the jail's time limit ends the wait for a server that runs and never answers."""
    last_complaint = ""
    while process.poll() is None:
        try:
            return _take(probe)
        except Failure as failure:
            if str(failure) != last_complaint:
                last_complaint = str(failure)
                print("not up yet:", failure, flush=True)
        time.sleep(POLL_SECONDS)
    raise Failure(f"ended with status {_status(process)} before it answered")


def _status(process: subprocess.Popen[bytes]) -> int:
    status = process.wait()
    return 128 - status if status < 0 else status


def _furnish(server: Server) -> None:
    for name, text in server.files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"))
    _bash(server.setup)
    if server.companion:
        # It ends with the jail.
        subprocess.Popen(shlex.split(server.companion))


def _serve(server: Server, launcher: Sequence[str]) -> float:
    """Returns the seconds that the workload took."""
    _furnish(server)
    # Some servers stop by signalling their whole process group.
    process = subprocess.Popen([*launcher, *shlex.split(server.command)], process_group=0)
    try:
        _await_start(server.probe, process)
        began = time.monotonic()
        for step in server.workload:
            _take(step)
        seconds = time.monotonic() - began
        if process.poll() is not None:
            raise Failure(f"ended with status {_status(process)} before it was told to")
    finally:
        # After a failure too, so that the leader writes its report.
        process.send_signal(server.stop_signal)
        status = _status(process)
    if status != server.clean_status:
        raise Failure(f"stopped with status {status}, not {server.clean_status}")
    if launcher:
        states = [each["state"] for each in json.loads(REPORT.read_text())["followers"]]
        if set(states) != {"verified"}:
            raise Failure(f"not every follower verified the run: {states}")
    return seconds


def main(plan: str, *launcher: str) -> None:
    os.umask(0o022)
    fields = json.loads(Path(plan).read_text())
    fields["probe"] = Step(**fields["probe"])
    fields["workload"] = [Step(**step) for step in fields["workload"]]
    result: dict[str, float | str]
    try:
        result = {"seconds": _serve(Server(**fields), launcher)}
    except Failure as failure:
        result = {"failure": str(failure)}
    print(f"\n{RESULT}{json.dumps(result)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
