"""Programs that run to their end."""

import os
import select
import signal
import socket
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tests import proc
from tests.bench import costs
from tests.bench.servers import Start
from tests.harness import PATIENCE, RUNFILES, Bench, Word


def _seconds(start: Start, command: Sequence[Word], copies: int) -> float:
    began = time.monotonic()
    jobs = [start(*command) for _ in range(copies)]
    for job in jobs:
        # Job.ends polls, which is too coarse.
        with open(os.pidfd_open(job.pid)) as ended:
            select.select([ended], [], [], PATIENCE)
    taken = time.monotonic() - began
    for job in jobs:
        job.ends()
    return taken


@dataclass(frozen=True)
class Program:
    command: Sequence[Word]
    # Two copies at once load the machine as a leader and its follower do.
    native_copies: int = 1

    def __call__(self, bench: Bench, start: Start, protected: bool) -> costs.Costs:
        return {costs.TIME: _seconds(start, self.command, 1 if protected else self.native_copies)}


@dataclass(frozen=True)
class Lines:
    """Writes short lines to one kind of file, which `cat` reads if it is a stream."""

    kind: str

    def __call__(self, bench: Bench, start: Start, protected: bool) -> costs.Costs:
        command: list[Word] = [RUNFILES / "tests/bench/lines"]
        if self.kind in {"inherited file", "own file"}:
            target = "1" if self.kind == "inherited file" else "log"
            return {costs.TIME: _seconds(start, [*command, target], 1)}
        ours, theirs = _CONNECTIONS[self.kind]()
        bench.start("bash", "-c", f"exec cat <&{ours} >/dev/null", pass_fds=[ours])
        os.close(ours)
        bench.callback(os.close, theirs)
        return {costs.TIME: _seconds(partial(start, pass_fds=[theirs]), [*command, theirs], 1)}


def _unix_stream() -> tuple[int, int]:
    ours, theirs = socket.socketpair()
    return ours.detach(), theirs.detach()


def _udp() -> tuple[int, int]:
    ours, theirs = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    ours.bind(("127.0.0.1", 0))
    theirs.connect(ours.getsockname())
    return ours.detach(), theirs.detach()


_CONNECTIONS = {"pipe": os.pipe, "Unix socket": _unix_stream, "UDP socket": _udp}


def compression(bench: Bench, start: Start, protected: bool) -> costs.Costs:
    (bench.work / "numbers").write_text("\n".join(map(str, range(1_000_000))))
    return Program(["xz", "-T1", "-c", "numbers"], native_copies=2)(bench, start, protected)


def start_up(bench: Bench, start: Start, protected: bool) -> costs.Costs:
    command = ["true"] if protected else ["/usr/bin/python3", "-c", "pass"]
    return {costs.TIME: statistics.median(_seconds(start, command, 1) for _ in range(5))}


def stalled_follower(bench: Bench, start: Start, protected: bool) -> costs.Costs:
    """The monitor's memory once a follower is all of --max-lag behind, on random data."""
    if not protected:
        return {}
    script = "echo ready; read go; exec cat /dev/urandom > /dev/null"
    leader = start("--local-followers=1", "--outputs=direct", "sh", "-c", script)
    leader.until_printed("ready")
    below = proc.descendants(leader.pid)
    follower = next(pid for pid in below if proc.status(pid)["Name"] == "mvx-follower")
    leader.feed("\n")
    time.sleep(1)
    os.kill(follower, signal.SIGSTOP)
    time.sleep(2)
    peak = costs.peak_mebibytes(leader.pid)
    leader.kill()
    return {costs.MEMORY: peak}
