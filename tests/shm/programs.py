"""The programs that the shared-memory tests run, and what the tests do with them."""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

from tests import proc
from tests.harness import RUNFILES, Job

PROGRAMS = RUNFILES / "tests/shm"
PEER = PROGRAMS / "peer"
GUESTS = {source.stem: source.with_suffix("") for source in sorted(PROGRAMS.glob("guests/*.c"))}


@contextlib.contextmanager
def open_segment(path: Path) -> Iterator[mmap.mmap]:
    """A new file of one page, mapped by the test as an outsider."""
    with path.open("w+b") as file:
        file.truncate(mmap.PAGESIZE)
        with mmap.mmap(file.fileno(), 0) as memory:
            yield memory


def word(memory: mmap.mmap, index: int = 0) -> int:
    return int(struct.unpack_from("Q", memory, 8 * index)[0])


def leaders_variant(job: Job) -> int:
    [pid] = (pid for pid in job.variants() if proc.status(pid).get("PPid") == str(job.pid))
    return pid


def accesses(job: Job) -> tuple[int, int]:
    """Those of the agent and those of the monitor."""
    counts = job.report["shm_accesses"]
    return counts["agent"], counts["monitor"]
