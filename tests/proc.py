"""Looks at processes from outside, through /proc. Any of them may end at any moment."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Region(NamedTuple):
    start: int
    end: int
    permissions: str
    path: str


def _lines(pid: int, name: str) -> list[str]:
    try:
        return Path(f"/proc/{pid}/{name}").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return []


def status(pid: int) -> dict[str, str]:
    """The process's status by field; empty once it is gone."""
    fields = (line.partition(":") for line in _lines(pid, "status"))
    return {name: value.strip() for name, _, value in fields}


def has_ended(pid: int) -> bool:
    return status(pid).get("State", "X")[0] in "XZ"


def descendants(pid: int) -> list[int]:
    children: dict[str | None, list[int]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        children.setdefault(status(int(entry)).get("PPid"), []).append(int(entry))

    def below(parent: int) -> Iterator[int]:
        for child in children.get(str(parent), []):
            yield child
            yield from below(child)

    return list(below(pid))


def tracer(pid: int) -> int:
    """The thread that traces the process, or 0."""
    return int(status(pid).get("TracerPid", 0))


def regions(pid: int) -> Iterator[Region]:
    for line in _lines(pid, "maps"):
        bounds, permissions, _, _, _, *path = line.split()
        start, _, end = bounds.partition("-")
        yield Region(int(start, 16), int(end, 16), permissions, " ".join(path))


def descriptors(pid: int) -> dict[Path, str]:
    """Each of the process's descriptors, with the name of what it refers to."""
    found = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[link] = os.readlink(link)
    return found


def listens(pid: int, port: int) -> bool:
    """Whether anything listens on that TCP port, in the process's network namespace."""
    sockets = (line.split() for line in _lines(pid, "net/tcp")[1:] + _lines(pid, "net/tcp6")[1:])
    return any(
        state == "0A" and int(local.partition(":")[2], 16) == port
        for _, local, _, state, *_ in sockets
    )


def find(pid: int, text: bytes) -> int | None:
    """The address of `text` in the process's private, writable memory."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end, permissions, _ in regions(pid):
            if permissions != "rw-p" or end - start > 64 << 20:
                continue
            with contextlib.suppress(OSError):  # It may have been unmapped since.
                offset = os.pread(memory.fileno(), end - start, start).find(text)
                if offset >= 0:
                    return start + offset
    return None


def peek(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def poke(pid: int, address: int, data: bytes) -> None:
    with open(f"/proc/{pid}/mem", "wb", buffering=0) as memory:
        os.pwrite(memory.fileno(), data, address)
