"""Scripts for scripted.c, and the data that it sends."""

import enum
import errno
import random
import struct
from dataclasses import astuple, dataclass

# As in scripted.c.
Op = enum.IntEnum(
    "Op",
    """ADOPT OPEN SOCKET BIND CONNECT DUP CLOSE WATCH SET_NONBLOCKING SET_OPTION GET_OPTION
    SET_NEWLINES SHUTDOWN TRANSMIT FLOOD RECEIVE AWAIT_HANGUP AWAIT_DRAINED COUNT IS_POSITIVE SEEK
    FSTAT STAT READ_BACK TRUNCATE SYNC PORT PID FORK REAP EXIT""",
    start=0,
)
Way = enum.IntEnum(
    "Way",
    """WRITE WRITEV PWRITEV2 PWRITE PWRITEV SEND SENDTO SENDMSG SENDMMSG SENDFILE SENDFILE_HERE
    SPLICE""",
    start=0,
)
Retry = enum.IntEnum("Retry", "NEVER AT_ONCE AFTER_WAITING", start=0)
DATA_SIZE = 1 << 20

# Two bytes that only begin the data. A peer answers the first, and closes at the second.
ASK, QUIT = b"\0", b"\1"
ASK_AT, QUIT_AT, PLAIN_AT = 0, 1, 1 << 14
DATA = (ASK + QUIT * (PLAIN_AT - 1)) + random.Random(0).randbytes(DATA_SIZE - PLAIN_AT).translate(
    bytes.maketrans(ASK + QUIT, b"\n\n")
)


@dataclass
class Step:
    op: Op
    slot: int = 0
    # Take() in scripted.c shows what these are to each operation.
    a: int = 0
    b: int = 0
    way: Way = Way.WRITE
    flags: int = 0
    offset: int = 0
    size: int = 0
    position: int = -1
    retry: Retry = Retry.NEVER
    name: bytes = b""
    control: bytes = b""
    # The rest is for the test. Natively it is a matter of timing which of `alike` the step gives.
    owner: str = ""
    alike: tuple[int, ...] = ()

    def pack(self) -> bytes:
        sizes = len(self.name), len(self.control)
        return struct.pack("12i144s64s", *astuple(self)[:10], *sizes, self.name, self.control)

    def outcome(self, result: int, broken_pipes: int) -> str:
        if result in self.alike:
            result = self.alike[0]
        shown = errno.errorcode[-result] if result < 0 else str(result)
        return shown + " and SIGPIPE" * broken_pipes

    def __str__(self) -> str:
        """The same in every run, and so without addresses and descriptors."""
        if self.op not in (Op.TRANSMIT, Op.FLOOD):
            return self.op.name + ("" if self.op == Op.ADOPT else f"({self.a}, {self.b})")
        return f"{self.op.name} by {self.way.name}({self.size} bytes, flags {self.flags:#x})"
