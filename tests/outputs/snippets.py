"""Runs a few lines of Python natively or under mvx, and keeps the follower from verifying them."""

import contextlib
import os
import signal
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from tests import proc
from tests.harness import Bench, Job, Word, eventually

# The flags of mvx-leader, or None to run without it.
Flags = Sequence[str] | None

# `secret` differs between variants. `pause` says so, and waits for a line from the test. A call has
# to be made a few times before the agent takes it, which is what `OFTEN` is for.
PRELUDE = """
import ctypes, errno, fcntl, os, resource, select, socket, struct, sys, termios, time
secret = b"%024d" % ctypes.cast(ctypes.CDLL(None).write, ctypes.c_void_p).value
OFTEN = range(20)
def pause(word):
    os.write(2, word.encode() + b"\\n")
    os.read(0, 1)
def error_of(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
"""


def run(bench: Bench, flags: Flags, code: str, via: Sequence[Word] = (), **options: Any) -> Job:
    bench.environment["TMPDIR"] = str(bench.new_folder())
    command = (sys.executable, "-IS", "-c", PRELUDE + textwrap.dedent(code))
    if flags is None:
        return bench.start(*via, *command, **options)
    return bench.leader("--follower-timeout=10m", *flags, *command, via=via, **options)


def await_pause(job: Job, word: str) -> None:
    job.until(word, lambda: word in job.stderr.split())


@contextlib.contextmanager
def unverified(leader: Job, word: str = "ready") -> Iterator[None]:
    """Lets the program go on from a pause, while the embedded follower stands still."""
    await_pause(leader, word)
    (monitor,) = {proc.tracer(pid) for pid in leader.variants()} - {leader.pid}
    os.kill(monitor, signal.SIGSTOP)
    eventually("the follower to stop", lambda: proc.status(monitor)["State"].startswith("T"))
    leader.feed("\n")
    yield
    os.kill(monitor, signal.SIGCONT)
