"""Clients of Redis that notice any reply that is lost, repeated or late."""

import contextlib
import random
import socket
import threading
import time
from typing import BinaryIO

from tests.harness import PATIENCE, Word

KEYS = 10_000


def redis_command(port: int, *settings: Word) -> list[Word]:
    return ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *settings]


def ask(port: int, command: str) -> bytes:
    """The first part of the reply, or nothing if the connection ends first."""
    with (
        socket.create_connection(("127.0.0.1", port), PATIENCE) as client,
        contextlib.suppress(ConnectionResetError),
    ):
        client.sendall(command.encode() + b"\r\n")
        return client.recv(1 << 16)
    return b""


class Load(contextlib.ExitStack):
    """Each client stores 1 KiB and counts, waits for both replies, and then rests for `pause`."""

    def __init__(self, port: int, clients: int = 10, pause: float = 0) -> None:
        super().__init__()
        self.requests = 0
        self.longest_wait = 0.0
        self._failure: Exception | None = None
        self._stopped = threading.Event()
        self._dice = random.Random(1)
        address = ("127.0.0.1", port)
        self._clients = [
            self.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(clients)
        ]
        thread = threading.Thread(target=self._run, args=[pause], daemon=True)
        thread.start()
        self.callback(self.check)
        self.callback(thread.join)
        self.callback(self._stopped.set)

    def check(self) -> None:
        assert self._failure is None, f"a client failed: {self._failure!r}"

    def _run(self, pause: float) -> None:
        readers = [client.makefile("rb") for client in self._clients]
        try:
            count = 0
            while not self._stopped.wait(pause):
                count += 1
                self._round(readers, count)
        except (AssertionError, OSError) as failure:
            self._failure = failure

    def _round(self, readers: list[BinaryIO], count: int) -> None:
        began = time.monotonic()
        for client in self._clients:
            key, value = self._dice.randrange(KEYS), self._dice.randbytes(512).hex()
            counter = client.getsockname()[1]
            client.sendall(f"set load:{key} {value}\r\nincr counter:{counter}\r\n".encode())
        for reader in readers:
            replies = reader.readline() + reader.readline()
            assert replies == b"+OK\r\n:%d\r\n" % count, replies
        self.longest_wait = max(self.longest_wait, time.monotonic() - began)
        self.requests += 2 * len(readers)
