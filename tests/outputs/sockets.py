"""A channel for each kind of socket."""

import os
import socket
import struct
from collections.abc import Callable
from errno import ECONNRESET, EPIPE
from pathlib import Path
from typing import Any

from tests.outputs.channels import ADDRESSED, COPIES, SENDS, SIOCOUTQ, WRITES, Channel, integer
from tests.outputs.peers import Pace
from tests.outputs.script import ASK_AT, QUIT_AT, Op, Way

IP_PKTINFO, IP_RECVTTL, UDP_CORK, UDP_SEGMENT = 8, 12, 1, 103


def inet(host: str, port: int, family: int = socket.AF_INET) -> bytes:
    return struct.pack("H", family) + struct.pack("!H4s8x", port, socket.inet_aton(host))


def unix(path: Path | str) -> bytes:
    return struct.pack("H", socket.AF_UNIX) + os.fsencode(path) + b"\0"


def control(level: int, kind: int, value: bytes) -> bytes:
    header = struct.pack("Nii", socket.CMSG_LEN(len(value)), level, kind)
    return (header + value).ljust(socket.CMSG_SPACE(len(value)), b"\0")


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
