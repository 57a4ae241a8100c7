"""The far ends of a program's outputs. Each notes all that does not depend on timing."""

import enum
import errno
import os
import random
import select
import socket
import struct
import threading
import time
import zlib
from pathlib import Path
from typing import Any

from tests.harness import PATIENCE
from tests.outputs.script import ASK, QUIT

# A stalled peer begins after a pause, and a late one only once the program has ended.
Pace = enum.Enum("Pace", "FAST SLOW STALLED LATE")


class Names:
    """Process ids and ports differ from run to run, so what peers saw refers to them by name."""

    def __init__(self) -> None:
        self.pids: dict[int, str] = {}
        self.ports: dict[int, str] = {}

    def of_credentials(self, credentials: bytes) -> str:
        pid, uid, gid = struct.unpack("3i", credentials)
        return f"{self.pids.get(pid, 'a stranger')} as {uid}:{gid}"

    def of_address(self, address: Any) -> str:
        if isinstance(address, tuple):
            return f"{address[0]}:{self.ports.get(address[1], 'another port')}"
        return Path(address or "nobody").name


class Peer:
    """Reads from one end, which it owns. That of a listener is its first connection."""

    def __init__(self, end: socket.socket | int, pace: Pace, seed: float) -> None:
        self._end = end
        self._pace = pace
        self._chance = random.Random(seed)
        is_socket = isinstance(end, socket.socket)
        self._type = end.type if is_socket else socket.SOCK_STREAM
        self._pieces: list[tuple[bytes, list[tuple[int, int, bytes]], Any]] = []
        self._passed = 0
        self._ending = "still open"

    def serve(self, program_ended: threading.Event) -> None:
        try:
            if self._pace == Pace.LATE:
                program_ended.wait()
            elif self._pace == Pace.STALLED:
                time.sleep(0.15)
            if isinstance(self._end, socket.socket) and self._type != socket.SOCK_DGRAM:
                if not self._await_input(program_ended):
                    return
                with self._end as listener:
                    self._end = listener.accept()[0]
            while self._await_input(program_ended) and self._take_piece():
                if self._pace == Pace.SLOW and self._chance.random() < 0.3:
                    time.sleep(0.002)
        except OSError as error:
            self._ending = errno.errorcode[error.errno]
        finally:
            self._end.close() if isinstance(self._end, socket.socket) else os.close(self._end)

    def _await_input(self, program_ended: threading.Event) -> bool:
        waiter = select.poll()
        waiter.register(self._end, select.POLLIN)
        while not program_ended.is_set():
            if waiter.poll(20):
                return True
        # Datagrams have all arrived by now, but a connection may take its time.
        return bool(waiter.poll(0 if self._type == socket.SOCK_DGRAM else PATIENCE * 1000))

    def _take_piece(self) -> bool:
        is_stream = self._type == socket.SOCK_STREAM
        size = self._chance.randint(1, 100_000) if is_stream else 1 << 20
        if isinstance(self._end, socket.socket):
            data, control, _, source = self._end.recvmsg(size, 256)
        else:
            data, control, source = os.read(self._end, size), [], None
        # An empty message comes with control data.
        if not data and (is_stream or not control):
            self._ending = "end of file"
            return False
        for part in list(control):
            if part[:2] == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                os.close(*struct.unpack("i", part[2]))
                self._passed += 1
                control.remove(part)
        kept, quits, _ = data.partition(QUIT)
        self._pieces.append((kept, control, source))
        if quits:
            self._ending = "quit"
        elif ASK in data and self._type == socket.SOCK_DGRAM:
            self._end.sendto(b"!", source)
        elif ASK in data:
            os.write(
                self._end.fileno() if isinstance(self._end, socket.socket) else self._end, b"!"
            )
        return not quits

    def saw(self, names: Names) -> list[str]:
        """A line for each message, or for each part of a stream that has one sender."""
        parts: list[tuple[str, bytearray]] = []
        for data, control, source in self._pieces:
            label = [names.of_address(source)]
            for level, kind, value in control:
                is_credentials = (level, kind) == (socket.SOL_SOCKET, socket.SCM_CREDENTIALS)
                label.append(names.of_credentials(value) if is_credentials else value.hex())
            origin = ", ".join(label)
            if self._type != socket.SOCK_STREAM or not parts or parts[-1][0] != origin:
                parts.append((origin, bytearray()))
            parts[-1][1].extend(data)
        lines = [f"{summary(data)} from {origin}" for origin, data in parts]
        return [*lines, f"{self._passed} descriptors", self._ending]


def summary(data: bytes | bytearray) -> str:
    return f"{len(data)} bytes ({zlib.crc32(data):08x})"
