"""A class for each kind of output. It sets up the far end, and makes random steps for the program.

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
from errno import ECONNRESET, EPIPE
from pathlib import Path
from typing import Any

from tests.outputs.peers import Names, Pace, Peer, summary
from tests.outputs.script import ASK_AT, DATA_SIZE, PLAIN_AT, QUIT_AT, Op, Retry, Step, Way

IP_PKTINFO, IP_RECVTTL, UDP_CORK, UDP_SEGMENT = 8, 12, 1, 103
SIOCOUTQ = termios.TIOCOUTQ

WRITES = [Way.WRITE, Way.WRITEV, Way.PWRITEV2]
POSITIONED = [Way.PWRITE, Way.PWRITEV]
WITH_CONTROL = [Way.SENDMSG, Way.SENDMMSG]
ADDRESSED = [Way.SENDTO, *WITH_CONTROL]
SENDS = [Way.SEND, *ADDRESSED]
COPIES = [Way.SENDFILE, Way.SENDFILE_HERE, Way.SPLICE]


def inet(host: str, port: int, family: int = socket.AF_INET) -> bytes:
    return struct.pack("H", family) + struct.pack("!H4s8x", port, socket.inet_aton(host))


def unix(path: Path | str) -> bytes:
    return struct.pack("H", socket.AF_UNIX) + os.fsencode(path) + b"\0"


def control(level: int, kind: int, value: bytes) -> bytes:
    header = struct.pack("Nii", socket.CMSG_LEN(len(value)), level, kind)
    return (header + value).ljust(socket.CMSG_SPACE(len(value)), b"\0")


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


class Socket(Channel):
    ways = WRITES + SENDS * 2 + COPIES
    send_buffers = (4096, 50_000, 200_000)
    advice = (socket.MSG_MORE,)

    def extras(self, way: Way, size: int) -> dict[str, Any]:
        if way not in SENDS:
            return {}
        flags = (socket.MSG_DONTWAIT, socket.MSG_NOSIGNAL, *self.advice)
        return {"flags": sum(flag for flag in flags if self.chance.random() < 0.25)}

    def set_option(self, level: int, name: int, value: int) -> None:
        self.add(Op.SET_OPTION, level, name, control=integer(value))
        if self.chance.random() < 0.3:
            self.add(Op.GET_OPTION, level, name)

    def resize(self) -> None:
        if self.pace != Pace.LATE:
            size = self.chance.choice(self.send_buffers)
            self.set_option(socket.SOL_SOCKET, socket.SO_SNDBUF, size)

    def specials(self) -> list[Callable[[], None]]:
        return [self.resize, self.ask]

    def shut_down(self) -> None:
        self.add(Op.SHUTDOWN, self.chance.choice([socket.SHUT_WR, socket.SHUT_RDWR]))
        self.send()

    def endings(self) -> list[Callable[[], None]]:
        return [*super().endings(), self.shut_down]

    def outlive_connection(self, floods: bool) -> None:
        if floods:
            self.flood(alike=(-EPIPE, -ECONNRESET))
        else:
            self.transmit(Way.WRITE, 1, offset=QUIT_AT)
        self.add(Op.AWAIT_HANGUP)
        self.add(Op.GET_OPTION, socket.SOL_SOCKET, socket.SO_ERROR, alike=(0, EPIPE, ECONNRESET))
        self.send()


class Tcp(Socket):
    # Much smaller buffers make loopback TCP itself crawl.
    send_buffers = (1 << 17, 200_000)

    def open(self) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        self.add_peer(listener)
        if self.chance.random() < 0.3:
            self.inherit(socket.create_connection(listener.getsockname()).detach())
        else:
            self.add_descriptor(Op.SOCKET, socket.AF_INET, socket.SOCK_STREAM)
            self.add(Op.CONNECT, name=inet(*listener.getsockname()))

    def _flush(self) -> None:
        self.set_option(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        self.set_option(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _switch_option(self) -> None:
        option = self.chance.choice([socket.TCP_CORK, socket.TCP_NODELAY])
        self.set_option(socket.IPPROTO_TCP, option, self.chance.randrange(2))

    def _linger(self, seconds: int) -> None:
        value = struct.pack("ii", 1, seconds)
        self.add(Op.SET_OPTION, socket.SOL_SOCKET, socket.SO_LINGER, control=value)
        self.close()

    def _reset_when_drained(self) -> None:
        self._flush()
        self.add(Op.AWAIT_DRAINED)
        self._linger(0)

    def ask(self, **given: Any) -> None:
        self._flush()
        super().ask()
        if self.pace != Pace.LATE:
            self.add(Op.COUNT, SIOCOUTQ)

    def specials(self) -> list[Callable[[], None]]:
        return [*super().specials(), self._switch_option, self._switch_option]

    def outlive_peer(self) -> None:
        self._flush()
        self.outlive_connection(floods=True)

    def endings(self) -> list[Callable[[], None]]:
        return [*super().endings(), self._reset_when_drained, lambda: self._linger(600)]


class Unix(Socket):
    """A stream, whose peer asks who has sent each byte."""

    type = socket.SOCK_STREAM

    def bind_peer(self, path: Path) -> None:
        end = socket.socket(socket.AF_UNIX, self.type)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        end.bind(str(path))
        if self.type != socket.SOCK_DGRAM:
            end.listen()
        self.add_peer(end)

    def open(self) -> None:
        self.bind_peer(self.path)
        self.add_descriptor(Op.SOCKET, socket.AF_UNIX, self.type)
        self.add(Op.BIND, name=unix(f"{self.path}-source"))
        self.add(Op.CONNECT, name=unix(self.path))

    def _pass_descriptor(self) -> None:
        self.transmit(
            Way.SENDMSG, 9, control=control(socket.SOL_SOCKET, socket.SCM_RIGHTS, bytes(4))
        )

    def _misaddress(self) -> None:
        name = self.chance.choice([unix("nowhere"), unix("data"), inet("127.0.0.1", 0), b"\1"])
        self.transmit(self.chance.choice(ADDRESSED), 20, name=name)

    def _count_unread(self) -> None:
        if self.pace == Pace.LATE:
            self.add(Op.IS_POSITIVE, SIOCOUTQ)
        else:
            self.add(Op.AWAIT_DRAINED)

    def specials(self) -> list[Callable[[], None]]:
        return [*super().specials(), self._pass_descriptor, self._misaddress, self._count_unread]

    def outlive_peer(self) -> None:
        self.outlive_connection(floods=self.chance.random() < 0.5)


class UnixPackets(Unix):
    type = socket.SOCK_SEQPACKET
    advice = (socket.MSG_EOR,)
    short_means_full = False

    def transmit(self, way: Way, size: int, op: Op = Op.TRANSMIT, **given: Any) -> None:
        # The kernel would cut a larger copy into messages as it pleases.
        super().transmit(way, min(size, 3000) if way in COPIES else size, op, **given)


class UnixDatagrams(UnixPackets):
    type = socket.SOCK_DGRAM

    def outlive_peer(self) -> None:
        self.flood()
        self.send()


class UnixAddressed(UnixDatagrams):
    ways = ADDRESSED

    def open(self) -> None:
        # One name is relative.
        self._names = [unix(self.path), unix(f"{self.name}-2")]
        self.bind_peer(self.path)
        self.bind_peer(Path(f"{self.path}-2"))
        self._target = self._names[0]
        self.add_descriptor(Op.SOCKET, socket.AF_UNIX, self.type)
        self.add(Op.BIND, name=unix(f"{self.path}-source"))

    # No edge tells that a receiver has room again.
    def can_watch(self) -> bool:
        return False

    def extras(self, way: Way, size: int) -> dict[str, Any]:
        if self.chance.random() < 0.2:
            self._target = self.chance.choice(self._names)
        return super().extras(way, size) | {"name": self._target}

    def ask(self, **given: Any) -> None:
        super().ask(name=self._target)

    def outlive_peer(self) -> None:
        self.flood()
        self.burst()


class Udp(Socket):
    # Beyond 65507 bytes a send fails.
    limits = (16, 300, 5000, 65_000, 66_000, 140_000)
    advice = (0x800,)  # MSG_CONFIRM
    short_means_full = False
    # What a receiver surely keeps under the usual limit on its buffer.
    CAPACITY = 350_000

    def bind_peer(self) -> bytes:
        end = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self.CAPACITY)
        end.setsockopt(socket.SOL_IP, socket.IP_RECVTOS, 1)
        end.setsockopt(socket.SOL_IP, IP_RECVTTL, 1)
        end.bind(("127.0.0.1", 0))
        self.add_peer(end)
        return inet(*end.getsockname())

    def open(self) -> None:
        self._unread = 0
        self._names = [self.bind_peer()]
        self.add_descriptor(Op.SOCKET, socket.AF_INET, socket.SOCK_DGRAM)
        self.add(Op.CONNECT, name=self._names[0])
        self.add(Op.PORT)

    def _random_control(self) -> bytes:
        source = socket.inet_aton(f"127.0.0.{self.chance.randint(1, 3)}")
        parts = [
            control(socket.SOL_IP, IP_PKTINFO, struct.pack("i4s4x", 0, source)),
            control(socket.SOL_IP, socket.IP_TOS, integer(self.chance.choice([8, 16]))),
            control(socket.SOL_IP, socket.IP_TTL, integer(self.chance.choice([7, 9]))),
        ]
        return b"".join(self.chance.sample(parts, self.chance.randrange(3)))

    def extras(self, way: Way, size: int) -> dict[str, Any]:
        return super().extras(way, size) | {"control": self._random_control()}

    def _reserve(self, cost: int) -> None:
        if self._unread + cost > self.CAPACITY:
            self.ask()
        self._unread += cost

    def transmit(self, way: Way, size: int, op: Op = Op.TRANSMIT, **given: Any) -> None:
        size = min(size, 3000) if way in COPIES else size
        if given.get("offset") != ASK_AT:
            self._reserve(2 * min(size, 90_000) + 4000)
        super().transmit(way, size, op, **given)

    def ask(self, **given: Any) -> None:
        self._unread = 0
        for name in self._names:
            super().ask(name=name)

    def _join(self) -> None:
        """Makes one datagram of two sends."""
        if self.pace == Pace.LATE:
            return
        if self._unread + 20_000 > self.CAPACITY:
            self.ask()
        corks = self.chance.random() < 0.5
        if corks:
            self.set_option(socket.SOL_UDP, UDP_CORK, 1)
        self.transmit(Way.SENDTO, 100, flags=0 if corks else socket.MSG_MORE)
        self.transmit(Way.SENDTO, 200)
        if corks:
            self.set_option(socket.SOL_UDP, UDP_CORK, 0)

    def _segment(self) -> None:
        size = struct.pack("H", self.chance.choice([1, 1000]))
        self.transmit(Way.SENDMSG, 2500, control=control(socket.SOL_UDP, UDP_SEGMENT, size))

    def _misaddress(self) -> None:
        good = self._names[0]
        (port,) = struct.unpack_from("!H", good, 2)
        no_interface = struct.pack("i8x", 1 << 30)
        odd = [
            {"name": good[:7]},
            {"name": good.ljust(140, b"\0")},
            {"name": inet("127.0.0.1", 0)},
            {"name": inet("127.0.0.1", port, socket.AF_UNIX)},
            {"name": inet("127.255.255.255", port)},
            {"control": control(socket.SOL_IP, socket.IP_TTL, integer(0))},
            {"control": control(socket.SOL_IP, IP_PKTINFO, no_interface)},
            {"control": control(socket.SOL_IP, IP_PKTINFO, b"short")},
        ]
        self.transmit(self.chance.choice(ADDRESSED), 20, **self.chance.choice(odd))

    def specials(self) -> list[Callable[[], None]]:
        return [*super().specials(), self._join, self._segment, self._misaddress, self._misaddress]

    def shut_down(self) -> None:
        # Afterwards the program could no longer ask the peer to make room.
        self.ask()
        super().shut_down()

    def outlive_peer(self) -> None:
        self.ask()
        # The refusal would not find this socket if the source were another address.
        self.flood(control=b"")


class UdpAddressed(Udp):
    ways = ADDRESSED

    def open(self) -> None:
        self._unread = 0
        self._names = [self.bind_peer(), self.bind_peer()]
        self.add_descriptor(Op.SOCKET, socket.AF_INET, socket.SOCK_DGRAM)
        # Otherwise the first send does it.
        if self.chance.random() < 0.5:
            self.add(Op.BIND, name=inet("127.0.0.1", 0))
        self.transmit(Way.SENDTO, 10)
        self.add(Op.PORT)

    def extras(self, way: Way, size: int) -> dict[str, Any]:
        return super().extras(way, size) | {"name": self.chance.choice(self._names)}

    def outlive_peer(self) -> None:
        """Nothing tells such a socket that a receiver has gone, and the other still gets all."""
        self.ask()
        self.transmit(Way.SENDTO, 1, offset=QUIT_AT, name=self._names[0])
        for name in self._names * 5:
            self.transmit(Way.SENDTO, 100, name=name)


def every_kind(plan: Plan) -> list[Channel]:
    kinds = [Tcp, Tcp, Udp, UdpAddressed, Unix, UnixPackets, UnixDatagrams, UnixAddressed]
    kinds += [Pipe, Fifo, Terminal]
    twice = [plan.chance.choice([0, os.O_APPEND]) for _ in range(2)]
    return [
        *(kind(plan, f"{kind.__name__}{number}") for number, kind in enumerate(kinds)),
        File(plan, "File", 0),
        File(plan, "AppendedFile", os.O_APPEND),
        File(plan, "FileOpenedTwice", *twice),
    ]
