"""The attacks of the detection matrix whose input comes through a segment."""

import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

from tests import proc
from tests.harness import Bench, Job
from tests.shm.programs import PROGRAMS, leaders_variant, open_segment

BUGS = {
    "segment_user_id": "user-id",
    "segment_written_data": "written-data",
    "segment_function_pointer": "function-pointer",
    "segment_return_address": "return-address",
}
SIZE, REQUEST, REPLY = 8, 16, 128


class Attack(NamedTuple):
    job: Job
    # Whether it has had its effect, once the job has ended.
    worked: bool


def attack(bench: Bench, name: str, flags: Sequence[str] | None, status: int) -> Attack:
    """Runs the victim natively if `flags` is None, and waits for it to end with `status`."""
    bug = BUGS[name]
    path = bench.new_folder() / "segment"
    with open_segment(path) as segment:
        command = (PROGRAMS / "victim", path, bug)
        if flags is None:
            job = bench.start(*command)
        else:
            job = bench.leader(*flags, "--shm-pointers", *command)
        job.until_printed("ready")
        pid = job.pid if flags is None else leaders_variant(job)
        backdoor, key = read_clues(pid, bug)

        if bug == "function-pointer":
            struct.pack_into("Q", segment, 0, backdoor)
        else:
            # User 0 is encoded as the key itself.
            request = (
                struct.pack("Q", backdoor) * 8
                if bug == "return-address"
                else b"x" * 16 + struct.pack("I", key)
            )
            struct.pack_into("Q", segment, SIZE, len(request))
            segment[REQUEST : REQUEST + len(request)] = request
        job.ends(status)
        return Attack(
            job, (bench.work / "backdoor").exists() or segment[REPLY : REPLY + 6] == b"secret"
        )


def read_clues(pid: int, bug: str) -> tuple[int, int]:
    address = proc.find(pid, f"{bug}-clues".encode())
    assert address
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        backdoor, key = struct.unpack("QQ", os.pread(memory.fileno(), 16, address + 32))
    return backdoor, key
