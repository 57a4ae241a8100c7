"""No thread can change what a call does once the followers have agreed to it."""

import contextlib
import os
import socket
from pathlib import Path
from typing import BinaryIO

import pytest

from tests.detection.servers import Flags, connect, launch, listen
from tests.harness import Bench, Job

SYSTEM_CALLS = {"splice": "275", "tee": "276"}


def start_racer(bench: Bench, flags: Flags, case: str, through: str) -> tuple[Job, BinaryIO]:
    """Returns the racer, and the far end of its output."""
    if through == "pipe":
        far, near = os.pipe()
    else:
        listener = listen(bench)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        client = connect(bench, listener)
        client.setblocking(True)
        far, near = client.detach(), listener.accept()[0].detach()
    job = launch(bench, flags, "racer", case, near, fd=near)
    os.close(near)
    return job, bench.enter_context(os.fdopen(far, "rb"))


def output_of_changed_buffer(bench: Bench, flags: Flags, through: str) -> bytes:
    job, far = start_racer(bench, flags, "buffer", through)
    first = far.read(1)
    job.feed("\n")
    job.until_printed("changed")
    output = first + far.read()
    job.ends()
    assert len(output) == 1 << 20
    return output


@pytest.mark.parametrize("through", ["pipe", "socket"])
def test_buffer_of_a_blocked_write(bench: Bench, policy: str, through: str) -> None:
    assert set(output_of_changed_buffer(bench, None, through)) == set(b"aX")
    assert set(output_of_changed_buffer(bench, ["--policy", policy], through)) == set(b"a")


def test_path_of_an_approved_open(bench: Bench, policy: str) -> None:
    launch(bench, ["--policy", policy], "racer", "path", 50).verified()
    assert [path.name for path in bench.work.iterdir()] == ["checked"]

    # Natively the window is a few instructions wide, so the racer goes on until it wins.
    native = launch(bench, None, "racer", "path", 2**31 - 1)
    native.until("the swapped path to be opened", (bench.work / "swapped").exists)


def sleeps_in(pid: int, call: str) -> bool:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            in_call = (thread / "syscall").read_text().split()[0] == SYSTEM_CALLS[call]
            if in_call and "State:\tS" in (thread / "status").read_text():
                return True
    return False


@pytest.mark.parametrize(
    ("call", "through"), [("splice", "socket"), ("splice", "pipe"), ("tee", "pipe")]
)
def test_pipe_behind_an_approved_call(bench: Bench, policy: str, call: str, through: str) -> None:
    native, far = start_racer(bench, None, call, through)
    native.feed("\n")
    assert far.read().startswith(b"secret-")

    job, far = start_racer(bench, ["--policy", policy], call, through)
    job.until_printed("ready")
    job.until(f"{call} to wait", lambda: any(sleeps_in(pid, call) for pid in job.variants()))
    job.feed("\n")
    assert job.diverged()["syscall"] == "write"
    with contextlib.suppress(ConnectionResetError):
        assert far.read(1) == b""
