"""A network between a leader and one follower that can be made to mistreat the stream.

Batches travel under TLS, so a network can get at them only as TLS records.
"""

import contextlib
import random
import select
import socket
import threading
import time
from collections.abc import Callable

HEADER_SIZE = 5


def _receive(source: socket.socket, size: int) -> bytes:
    data = source.recv(size, socket.MSG_WAITALL)
    if len(data) < size:
        raise ConnectionError
    return data


class Relay(contextlib.ExitStack):
    """Serves one connection at a time."""

    def __init__(self, follower: tuple[str, int], dice: random.Random) -> None:
        super().__init__()
        self._dice = dice
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._follower = follower
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        # Turns each record from the leader into what the follower gets.
        self.treatment: Callable[[bytes], bytes] = bytes
        threading.Thread(target=self._serve, daemon=True).start()

    def delay(self, record: bytes) -> bytes:
        time.sleep(self._dice.uniform(0, 0.004))
        return record

    def damage(self, record: bytes) -> bytes:
        self.treatment = bytes
        changed = bytearray(record)
        changed[self._dice.randrange(HEADER_SIZE, len(record))] ^= 1 << self._dice.randrange(8)
        return bytes(changed)

    def repeat(self, record: bytes) -> bytes:
        self.treatment = bytes
        return record + record

    def reorder(self, record: bytes) -> bytes:
        # The leader may send no other until this one is answered.
        if not select.select([self._near], [], [], 0.2)[0]:
            return record
        self.treatment = bytes
        return self._next_record() + record

    def cut(self, record: bytes) -> bytes:
        self.treatment = bytes
        self._far.sendall(record[: self._dice.randrange(1, len(record))])
        raise ConnectionError

    def _next_record(self) -> bytes:
        header = _receive(self._near, HEADER_SIZE)
        return header + _receive(self._near, int.from_bytes(header[3:], "big"))

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as self._near:
                    self._pass_on()

    def _pass_on(self) -> None:
        with contextlib.suppress(OSError), socket.create_connection(self._follower) as self._far:
            for end in (self._near, self._far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                ready = select.select([self._near, self._far], [], [])[0]
                if self._far in ready:
                    if not (answer := self._far.recv(1 << 16)):
                        return
                    self._near.sendall(answer)
                if self._near in ready:
                    record = self._next_record()
                    self._far.sendall(self.treatment(record))
