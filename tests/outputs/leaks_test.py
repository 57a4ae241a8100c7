"""The program runs on while each kind of output waits, and what is not verified never arrives."""

import contextlib
import os
import pty
import select
import socket
import tty
from collections.abc import Callable

import pytest

from tests.harness import PATIENCE, Bench
from tests.outputs.snippets import run, unverified


def ends_of(pair: tuple[socket.socket, socket.socket]) -> tuple[int, int]:
    return pair[0].detach(), pair[1].detach()


def tcp() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return ends_of((socket.create_connection(listener.getsockname()), listener.accept()[0]))


def udp() -> tuple[int, int]:
    ours, theirs = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    ours.bind(("127.0.0.1", 0))
    theirs.connect(ours.getsockname())
    return ends_of((ours, theirs))


def terminal() -> tuple[int, int]:
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    return ours, theirs


def file() -> tuple[int, int]:
    theirs = os.open(os.environ["TEST_TMPDIR"], os.O_TMPFILE | os.O_WRONLY)
    return os.open(f"/proc/self/fd/{theirs}", os.O_RDONLY), theirs


# Each returns the test's end and the program's.
SOCKETS: dict[str, Callable[[], tuple[int, int]]] = {
    "tcp": tcp,
    "udp": udp,
    "unix": lambda: ends_of(socket.socketpair()),
    "seqpacket": lambda: ends_of(socket.socketpair(type=socket.SOCK_SEQPACKET)),
}
KINDS = SOCKETS | {"pipe": os.pipe, "terminal": terminal, "file": file}
CALLS = {
    "write": "os.write(fd, data)",
    "writev": "os.writev(fd, [data[:9], data[9:]])",
    "sendmsg": "wrapped.sendmsg([data[:9], data[9:]])",
}


def read_now(fd: int) -> bytes:
    received = b""
    with contextlib.suppress(OSError):
        while select.select([fd], [], [], 0)[0] and (piece := os.read(fd, 1 << 16)):
            received += piece
    return received


@pytest.mark.parametrize(
    ("kind", "call"),
    [(kind, call) for kind in KINDS for call in CALLS if kind in SOCKETS or call != "sendmsg"],
)
def test_output_waits_and_a_leak_never_arrives(bench: Bench, kind: str, call: str) -> None:
    ours, theirs = KINDS[kind]()
    bench.callback(os.close, ours)
    code = f"""
        fd, done = {theirs}, os.open("done", os.O_WRONLY | os.O_CREAT)
        wrapped = socket.socket(fileno=fd) if {kind in SOCKETS} else None
        def put(data): {CALLS[call]}
        for _ in OFTEN: put(b"good" * 6)
        pause("ready")
        put(secret), put(b"last" * 6)
        os.write(done, b"yes")
    """
    job = run(bench, [], code, pass_fds=[theirs])
    os.close(theirs)
    received = bytearray()
    job.until("the good", lambda: received.extend(read_now(ours)) or len(received) == 480)
    with unverified(job):
        job.until("the program to go on", (bench.work / "done").read_text)
        assert read_now(ours) == b""
    job.diverged()
    assert received + read_now(ours) == b"good" * 120


@pytest.mark.parametrize("outputs", ["held", "direct"])
def test_halt_resets_an_unfinished_reply_and_leaves_a_whole_one(bench: Bench, outputs: str) -> None:
    listener = bench.enter_context(socket.create_server(("127.0.0.1", 0)))
    whole, unfinished = (
        bench.enter_context(socket.create_connection(listener.getsockname(), PATIENCE))
        for _ in range(2)
    )
    code = f"""
        listener = socket.socket(fileno={listener.fileno()})
        whole, unfinished = listener.accept()[0], listener.accept()[0]
        whole.send(b"all of it"), whole.close()
        unfinished.send(b"half")
        os.mkdir("verified")
        os.mkdir(secret)
    """
    run(bench, [f"--outputs={outputs}"], code, pass_fds=[listener.fileno()]).diverged()
    assert whole.makefile("rb").read() == b"all of it"
    assert unfinished.recv(100) == b"half"
    with pytest.raises(ConnectionResetError):
        unfinished.recv(100)
