"""A class for each kind of output but sockets. It sets up the far end, and makes random steps.

Each step has one possible result natively, whatever the timing.
"""

import fcntl
import itertools
import os
import random
import socket
import struct
import termios
import tty
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.outputs.peers import Names, Pace, Peer, summary
from tests.outputs.script import ASK_AT, DATA_SIZE, PLAIN_AT, QUIT_AT, Op, Retry, Step, Way

SIOCOUTQ = termios.TIOCOUTQ

WRITES = [Way.WRITE, Way.WRITEV, Way.PWRITEV2]
POSITIONED = [Way.PWRITE, Way.PWRITEV]
WITH_CONTROL = [Way.SENDMSG, Way.SENDMMSG]
ADDRESSED = [Way.SENDTO, *WITH_CONTROL]
SENDS = [Way.SEND, *ADDRESSED]
COPIES = [Way.SENDFILE, Way.SENDFILE_HERE, Way.SPLICE]


def integer(value: int) -> bytes:
    return struct.pack("i", value)


class Plan:
    """A script in the making, with all that has to exist before it runs."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder = folder
        self.chance = random.Random(seed)
        self.steps: list[Step] = []
        self.inherited: list[int] = []
        self.slots = itertools.count(1)


class Channel:
    """One output, and the program's descriptors for it."""

    ways = WRITES * 3 + COPIES
    # Some fit the agent's records, some only the queue, and a few not even that.
    limits = (16, 300, 5000, 70_000, 300_000, 900_000)
    # Whether a short count promises an edge.
    short_means_full = True

    def __init__(self, plan: Plan, name: str) -> None:
        self.plan, self.name, self.chance = plan, name, plan.chance
        self.path = plan.folder / name
        self.pace = self.chance.choices(list(Pace), [3, 3, 2, 1])[0]
        self.peers: list[Peer] = []
        self.slots: list[int] = []
        self.epoll = 0
        self.nonblocking = False
        # How many more sends surely fit while a late peer does not read.
        self.room = 3
        self.open()
        if self.pace != Pace.LATE and self.can_watch() and self.chance.random() < 0.5:
            self.epoll = next(plan.slots)
            self.add(Op.WATCH, self.slots[0], slot=self.epoll)

    def open(self) -> None:
        raise NotImplementedError

    def can_watch(self) -> bool:
        return True

    def saw(self, names: Names) -> list[str]:
        return [line for peer in self.peers for line in peer.saw(names)]

    def add(self, op: Op, a: int = 0, b: int = 0, slot: int = 0, **rest: Any) -> None:
        slot = slot or self.chance.choice(self.slots)
        self.plan.steps.append(Step(op, slot, a, b, owner=self.name, **rest))

    def add_descriptor(self, op: Op, a: int, b: int = 0, **rest: Any) -> None:
        self.slots.append(next(self.plan.slots))
        self.add(op, a, b, slot=self.slots[-1], **rest)

    def inherit(self, fd: int) -> None:
        self.plan.inherited.append(fd)
        self.add_descriptor(Op.ADOPT, fd)

    def add_peer(self, end: socket.socket | int) -> None:
        self.peers.append(Peer(end, self.pace, self.chance.random()))

    def random_size(self) -> int:
        weights = [20, 20, 12, 4, 1, 1][: len(self.limits)]
        return self.chance.randint(1, self.chance.choices(self.limits, weights)[0])

    def extras(self, way: Way, size: int) -> dict[str, Any]:
        """Flags, addresses and the like that suit a call."""
        return {}

    def transmit(self, way: Way, size: int, op: Op = Op.TRANSMIT, **given: Any) -> None:
        if self.pace == Pace.LATE:
            if self.room == 0:
                return
            self.room -= 1
            size = min(size, 900)
        fields = {"offset": self.chance.randint(PLAIN_AT, DATA_SIZE - size)}
        fields |= self.extras(way, size) | given
        dontwait = way in SENDS and fields.get("flags", 0) & socket.MSG_DONTWAIT
        if way in COPIES or op == Op.FLOOD:
            retry = Retry.AT_ONCE
        elif self.nonblocking or dontwait:
            retry = Retry.AFTER_WAITING if self.short_means_full else Retry.AT_ONCE
        else:
            retry = Retry.NEVER
        self.add(op, self.epoll, way=way, size=size, retry=retry, **fields)

    def send(self) -> None:
        self.transmit(self.chance.choice(self.ways), self.random_size())

    def burst(self) -> None:
        way = self.chance.choice([way for way in self.ways if way not in COPIES])
        for _ in range(self.chance.randint(5, 30)):
            self.transmit(way, self.chance.randint(1, self.chance.choice([40, 2000])))

    def misuse(self) -> None:
        """A call that is empty, has a bad pointer, or may not suit this kind."""
        way = self.chance.choice(WRITES + POSITIONED + SENDS)
        odd = self.chance.choice([{"size": 0}, {"offset": -1}, {"position": 5}])
        self.transmit(way, **{"size": 20} | odd)

    def switch_mode(self) -> None:
        self.nonblocking = not self.nonblocking
        for slot in self.slots:
            self.add(Op.SET_NONBLOCKING, self.nonblocking, self.chance.randrange(2), slot=slot)

    def ask(self, **given: Any) -> None:
        """Waits until the peer has read everything."""
        if self.pace == Pace.LATE:
            return
        self.transmit(Way.SENDTO if given else Way.WRITE, 1, offset=ASK_AT, **given)
        self.add(Op.RECEIVE, self.nonblocking)

    def specials(self) -> list[Callable[[], None]]:
        return []

    def act(self) -> None:
        """Anything that leaves the same descriptors open."""
        usual = [self.send] * 6 + [self.burst, self.misuse, self.switch_mode]
        self.chance.choice(usual + self.specials())()

    def duplicate(self) -> None:
        old = self.chance.choice(self.slots)
        self.add_descriptor(Op.DUP, old, self.chance.choice([0, 300]))
        if self.chance.random() < 0.5:
            self.slots.remove(old)
            self.add(Op.CLOSE, slot=old)

    def close(self) -> None:
        for slot in self.slots:
            self.add(Op.CLOSE, slot=slot)

    def flood(self, **given: Any) -> None:
        """Makes the peer close, and sends until that shows."""
        # sendmmsg drops the error of any message but the first.
        way = self.chance.choice([way for way in self.ways if way not in [*COPIES, Way.SENDMMSG]])
        size = self.chance.choice([1, 100, 2000])
        self.transmit(way, size, Op.FLOOD, offset=QUIT_AT, **given)

    def outlive_peer(self) -> None:
        self.flood()
        self.transmit(Way.WRITE, 10)

    def endings(self) -> list[Callable[[], None]]:
        """With the first, the output stays open until the program exits."""
        early = [] if self.pace == Pace.LATE else [self.outlive_peer]
        return [self.burst, self.close, *early]

    def end(self) -> None:
        self.transmit(self.chance.choice(self.ways), self.chance.randint(1, self.limits[-1]))
        self.chance.choice(self.endings())()


class Pipe(Channel):
    def open(self) -> None:
        reader, writer = os.pipe()
        if self.pace != Pace.LATE:
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, self.chance.choice([1 << 13, 1 << 16, 1 << 18]))
        self.add_peer(reader)
        self.inherit(writer)

    def specials(self) -> list[Callable[[], None]]:
        return [lambda: self.add(Op.COUNT, termios.FIONREAD)] * 5 * (self.pace == Pace.LATE)

    def outlive_peer(self) -> None:
        if self.chance.random() < 0.5:
            self.flood()
        else:
            self.transmit(Way.WRITE, 1, offset=QUIT_AT)
            self.add(Op.AWAIT_HANGUP)
        self.transmit(Way.WRITE, 10)


class Fifo(Pipe):
    def open(self) -> None:
        os.mkfifo(self.path)
        self.add_peer(os.open(self.path, os.O_RDONLY | os.O_NONBLOCK))
        for _ in range(self.chance.randint(1, 2)):
            self.add_descriptor(Op.OPEN, os.O_WRONLY, name=self.name.encode())


class Terminal(Channel):
    limits = (16, 300, 5000, 20_000, 70_000, 600_000)
    short_means_full = False

    def open(self) -> None:
        master, slave = os.openpty()
        tty.setraw(slave)
        self.add_peer(master)
        self.inherit(slave)
        if self.chance.random() < 0.5:
            self.add_descriptor(Op.OPEN, os.O_RDWR | os.O_NOCTTY, name=os.ttyname(slave).encode())

    def specials(self) -> list[Callable[[], None]]:
        return [self.ask, lambda: self.add(Op.SET_NEWLINES, self.chance.randrange(2))]


class File(Channel):
    """An inherited file, opened once for each of `modes`."""

    ways = WRITES * 3 + POSITIONED + COPIES

    def __init__(self, plan: Plan, name: str, *modes: int) -> None:
        self._modes = modes
        super().__init__(plan, name)

    def open(self) -> None:
        self.pace = Pace.FAST
        self.path.write_bytes(b"before\n" * self.chance.choice([0, 1000]))
        for mode in self._modes:
            self.inherit(os.open(self.path, self.chance.choice([os.O_WRONLY, os.O_RDWR]) | mode))
        if len(self._modes) > 1 and self.chance.random() < 0.3:
            self.add_descriptor(Op.OPEN, os.O_WRONLY, name=self.name.encode())

    def can_watch(self) -> bool:
        return False

    def saw(self, names: Names) -> list[str]:
        return [summary(self.path.read_bytes())]

    def _place(self) -> int:
        return self.chance.randrange(self.chance.choice([100, 20_000, 500_000]))

    def extras(self, way: Way, size: int) -> dict[str, Any]:
        if way == Way.PWRITEV2:
            flags = self.chance.choice([0, 0, os.RWF_APPEND])
            return {"position": self.chance.choice([-1, self._place()]), "flags": flags}
        return {"position": self._place()} if way in POSITIONED else {}

    def specials(self) -> list[Callable[[], None]]:
        name = self.name.encode()
        return [
            lambda: self.add(Op.SEEK, 0, os.SEEK_CUR),
            lambda: self.add(Op.SEEK, 0, os.SEEK_END),
            lambda: self.add(Op.SEEK, self._place(), os.SEEK_SET),
            lambda: self.add(Op.FSTAT),
            lambda: self.add(Op.STAT, name=name),
            lambda: self.add(Op.READ_BACK, self._place(), DATA_SIZE, name=name),
            lambda: self.add(Op.TRUNCATE, self._place()),
            lambda: self.add(self.chance.choice([Op.SYNC, Op.RECEIVE])),
        ]

    def endings(self) -> list[Callable[[], None]]:
        return [self.burst, self.close]
