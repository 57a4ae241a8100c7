"""A divergence says what differed, where, and what that probably means."""

import json
import stat
import struct
from typing import Any

import pytest

from tests.detection.servers import PROGRAMS, Victim, connect, launch, listen, read_to_end
from tests.harness import DIVERGED, LEADER, Bench


def functions(side: Any) -> list[str]:
    return [frame.split()[0].partition("+")[0] for frame in side["backtrace"]]


def expect_address_at(divergence: Any, offset: int) -> None:
    # The low 36 bits of an address are the same in all variants.
    assert divergence["offset"] - offset in {4, 5}
    assert divergence["leader"]["data"] != divergence["variant"]["data"]
    assert "the address of Value in emit" in divergence["hint"]


@pytest.mark.parametrize("offset", [0, 60, 3000, 3_000_000])
def test_first_differing_bytes(bench: Bench, offset: int) -> None:
    run = launch(bench, [], "emit", "code", offset, 1)
    divergence = run.diverged()
    expect_address_at(divergence, offset)
    assert f"from byte {divergence['offset']}" in run.stderr
    for side in divergence["leader"], divergence["variant"]:
        assert side["call"] in run.stderr
        assert side["data"] in run.stderr


@pytest.mark.parametrize("offset", [100, 100_000])
def test_first_differing_bytes_of_a_held_send(bench: Bench, offset: int) -> None:
    listener = listen(bench)
    client = connect(bench, listener)
    with listener.accept()[0] as near:
        run = launch(bench, [], "emit", "code", offset, near.fileno(), fd=near.fileno())
    expect_address_at(run.diverged(), offset)
    assert read_to_end(client) == b""


def test_backtraces_and_recent_events(bench: Bench, policy: str) -> None:
    divergence = launch(bench, ["--policy", policy], "emit", "canary", 0, 1).diverged()
    assert "the stack canary" in divergence["hint"]
    assert functions(divergence["variant"])[1:3] == ["Emit", "main"]
    # A leader whose write is held has gone on.
    assert functions(divergence["leader"])[1:3] == (
        ["Emit", "main"] if policy == "lockstep" else []
    )
    assert divergence["recent_events"][-2:] == [
        r'access("\x1b]0;title\x07", 0) = -1 ENOENT',
        'rmdir("just before") = -1 ENOENT',
    ]


def test_crash_at_a_leaders_address(bench: Bench) -> None:
    victim = Victim(bench, "function-pointer", [])
    victim.ask_last(struct.pack("Q", victim.backdoor) * 3)
    divergence = victim.job.diverged()
    assert f"{victim.backdoor:#x}, an address that is valid in the leader" in divergence["hint"]
    assert "Backdoor in victim" in divergence["hint"]
    assert "SIGSEGV" in divergence["variant"]["call"]


def test_unexplained_difference_suggests_a_way_to_tell(bench: Bench) -> None:
    victim = Victim(bench, "balance", [])
    victim.flip_bit(victim.pid)
    victim.ask_last(Victim.HARMLESS)
    divergence = victim.job.diverged()
    assert divergence["leader"]["data"] == '"Balance: 300"'
    assert divergence["variant"]["data"] == '"balance: 300"'
    assert "--diversity none" in divergence["hint"]


def test_hostile_bytes_stay_text_and_private(bench: Bench) -> None:
    report = bench.work / "report.json"
    report.touch(0o644)
    # A file's name turns up in backtraces and hints.
    program = bench.work / "\x1b[31m\udcff"
    program.write_bytes((PROGRAMS / "emit").read_bytes())
    program.chmod(0o700)
    run = bench.start(LEADER, "--report", report, program, "code", 5000, 1).ends(DIVERGED)

    divergence = json.loads(report.read_bytes().decode("ascii"))["divergence"]
    for text in run.stderr, report.read_text():
        assert all(" " <= letter <= "~" or letter == "\n" for letter in text)
        assert "\\u00" not in text
    assert r"\x1b[2J\r\n\"\\\xff\x9b\x00" in divergence["leader"]["data"]
    assert divergence["leader"]["data"] in run.stderr
    assert stat.S_IMODE(report.stat().st_mode) == 0o600
