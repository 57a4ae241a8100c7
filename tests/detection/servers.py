"""Starts this folder's programs, natively or under mvx, and talks to them."""

import contextlib
import os
import signal
import socket
from collections.abc import Iterator, Sequence

from tests import proc
from tests.harness import PATIENCE, RUNFILES, Bench, Job, Word, eventually

PROGRAMS = RUNFILES / "tests/detection"

# The flags of mvx-leader, or None to run without it.
Flags = Sequence[str] | None


def launch(bench: Bench, flags: Flags, program: str, *words: Word, fd: int | None = None) -> Job:
    """Starts a program, which inherits `fd`."""
    start = bench.start if flags is None else bench.leader
    return start(*flags or (), PROGRAMS / program, *words, pass_fds=() if fd is None else (fd,))


@contextlib.contextmanager
def follower_stopped(leader: Job) -> Iterator[None]:
    """Keeps the embedded follower from verifying anything."""
    (monitor,) = {proc.tracer(pid) for pid in leader.variants()} - {leader.pid}
    os.kill(monitor, signal.SIGSTOP)
    eventually("the follower to stop", lambda: proc.status(monitor)["State"].startswith("T"))
    yield
    os.kill(monitor, signal.SIGCONT)


def listen(bench: Bench) -> socket.socket:
    return bench.enter_context(socket.create_server(("127.0.0.1", 0)))


def connect(bench: Bench, listener: socket.socket, receive_buffer: int = 1 << 16) -> socket.socket:
    client = bench.enter_context(socket.socket())
    client.settimeout(PATIENCE)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    client.connect(listener.getsockname())
    return client


def read_to_end(client: socket.socket) -> bytes:
    """All that arrives before the peer closes or resets the connection."""
    received = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while piece := client.recv(1 << 16):
            received += piece
    return bytes(received)


class Victim:
    """victim.c with its one client. The test knows what an attacker could find out about it."""

    BALANCE = b"balance: 300"
    # As a name, a format and a length alike.
    HARMLESS = b"\x05hi"

    def __init__(self, bench: Bench, bug: str, flags: Flags, requests: int = 5) -> None:
        """Makes harmless requests first, enough for the agent to take the calls over."""
        listener = listen(bench)
        self.job = launch(bench, flags, "victim", bug, listener.fileno(), fd=listener.fileno())
        self.job.until_printed("\n")
        self.pid, offset = map(int, self.job.stdout.split())
        image = [region for region in proc.regions(self.pid) if region.path.endswith("/victim")]
        self.image = range(image[0].start, image[-1].end)
        self.backdoor = self.image.start + offset
        self._client = connect(bench, listener)
        for _ in range(requests):
            assert self.ask(self.HARMLESS) in {b"hello", self.HARMLESS, self.BALANCE}

    def ask(self, request: bytes) -> bytes:
        self._client.sendall(request)
        return self._client.recv(4096)

    def ask_last(self, request: bytes) -> bytes:
        """All that the client gets from now on."""
        self._client.sendall(request)
        # A halt may have reset the connection already.
        with contextlib.suppress(OSError):
            self._client.shutdown(socket.SHUT_WR)
        return read_to_end(self._client)

    def follower(self) -> int:
        return next(pid for pid in self.job.variants() if pid != self.pid)

    def flip_bit(self, pid: int) -> None:
        """Turns the first letter of the balance into a capital, in one process."""
        # The program's own data lies lowest, and so is found before any copy that mvx has made.
        address = proc.find(pid, self.BALANCE)
        assert address
        proc.poke(pid, address, b"B")
