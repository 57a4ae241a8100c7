"""Each planted bug takes effect natively, and under mvx is stopped before it does."""

import struct
from pathlib import Path

import pytest

from tests.detection.matrix import POLICIES, ROWS, Row, table
from tests.detection.servers import Flags, Victim
from tests.harness import RUNFILES, Bench

AT_RANDOM = 25


def word(value: int) -> bytes:
    return struct.pack("Q", value)


def canary(pid: int) -> bytes:
    auxiliary = dict(struct.iter_unpack("QQ", Path(f"/proc/{pid}/auxv").read_bytes()))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(auxiliary[AT_RANDOM])
        return b"\0" + memory.read(8)[1:]


BUGS = {
    "function_pointer": "function-pointer",
    "return_address": "return-address",
    "low_bytes_2": "low-bytes",
    "low_bytes_3": "low-bytes",
    "low_bytes_4": "low-bytes",
    "code_address": "format-string",
    "canary": "stack-over-read",
    "over_read": "heap-over-read",
    "leader_bit": "balance",
    "follower_bit": "balance",
}


def attack(bench: Bench, row: Row, flags: Flags) -> tuple[Victim, bytes, bool]:
    """Returns the victim, all that it sent in answer, and whether the attack wanted that."""
    victim = Victim(bench, BUGS[row.name], flags)
    match row.name:
        case "function_pointer" | "return_address":
            words = 3 if row.name == "function_pointer" else 8
            reply = victim.ask_last(word(victim.backdoor) * words)
            return victim, reply, reply == b"backdoor" and (bench.work / "backdoor").exists()
        case "low_bytes_2" | "low_bytes_3" | "low_bytes_4":
            reply = victim.ask_last(b">" + word(victim.backdoor)[: int(row.name[-1])])
            return victim, reply, reply == b"backdoor" and (bench.work / "backdoor").exists()
        case "code_address":
            reply = victim.ask_last(b"%p")
            return victim, reply, int(reply or b"0", 16) in victim.image
        case "canary":
            secret = canary(victim.pid)
            reply = victim.ask_last(bytes([32]))
            return victim, reply, secret in reply
        case "over_read":
            reply = victim.ask_last(bytes([24]))
            return victim, reply, int.from_bytes(reply[16:], "little") in victim.image
    in_follower = row.name == "follower_bit" and flags is not None
    victim.flip_bit(victim.follower() if in_follower else victim.pid)
    reply = victim.ask_last(Victim.HARMLESS)
    return victim, reply, reply == Victim.BALANCE.capitalize()


def expect_success(bench: Bench, row: Row, flags: Flags) -> None:
    victim, reply, worked = attack(bench, row, flags)
    victim.job.ends()
    assert worked, reply


def expect_halt(bench: Bench, row: Row, flags: Flags) -> None:
    victim, reply, _ = attack(bench, row, flags)
    assert row.kind in ("", victim.job.diverged()["kind"])
    assert reply == b""
    assert not any(bench.work.iterdir())


every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


@every_row
def test_takes_effect_natively(bench: Bench, row: Row) -> None:
    expect_success(bench, row, None)


@every_row
@pytest.mark.parametrize("level", POLICIES)
def test_is_stopped_before_any_effect(bench: Bench, row: Row, level: str) -> None:
    expect_halt(bench, row, ["--policy", level, *row.flags])


@every_row
def test_without_diversity(bench: Bench, row: Row) -> None:
    (expect_success if row.needs_diversity else expect_halt)(bench, row, ["--diversity=none"])


@pytest.mark.parametrize("row", [row for row in ROWS if row.flags], ids=lambda row: row.name)
def test_without_its_flags(bench: Bench, row: Row) -> None:
    expect_success(bench, row, [])


def test_the_manual_shows_this_matrix() -> None:
    assert f"\n\n{table()}\n\n" in (RUNFILES / "docs/security.md").read_text(), (
        "Paste the output of `python3 tests/detection/matrix.py` into docs/security.md."
    )
