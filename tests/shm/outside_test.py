"""What a process outside the run sees of a segment, and does to it."""

import mmap
import os
import shlex
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.harness import FAILED, Bench
from tests.shm.programs import PEER, accesses, open_segment, word


@pytest.fixture
def segment(bench: Bench) -> Iterator[mmap.mmap]:
    with open_segment(bench.work / "segment") as memory:
        yield memory


@pytest.mark.parametrize("action", ["watch", "add", "flip"])
def test_races_with_an_outside_writer(
    bench: Bench, segment: mmap.mmap, policy: str, action: str
) -> None:
    count = 100
    outsider = bench.start(PEER, "segment", "hammer")
    outsider.until("the outsider to start", lambda: word(segment))
    run = bench.leader("--policy", policy, PEER, "segment", action, count).verified()
    segment[8] = 1
    outsider.ends()
    assert word(segment) == word(segment, 2) + (count if action == "add" else 0)
    assert sum(accesses(run)) == count


def test_a_hot_site_goes_to_the_agent(bench: Bench, segment: mmap.mmap) -> None:
    agent, monitor = accesses(bench.leader(PEER, "segment", "watch", 200_000).verified())
    assert agent + monitor == 200_000 and monitor < 20


def test_the_report_counts_the_agents_waits(bench: Bench, segment: mmap.mmap) -> None:
    stops = bench.leader(PEER, "segment", "add", 100).verified().report["stops"]
    [held] = (stop for stop in stops if stop["cause"] == "write to shared memory")
    assert 80 < held["waits"] <= 100


def test_a_memfd_from_outside(bench: Bench) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs, open(os.memfd_create("frame"), "r+b", buffering=0) as file:
        file.truncate(mmap.PAGESIZE)
        socket.send_fds(ours, [b"x"], [file.fileno()])
        bench.leader(PEER, theirs.fileno(), "add", 20, pass_fds=[theirs.fileno()]).verified()
        assert file.read(8) == struct.pack("Q", 20)


@pytest.mark.parametrize("writes_before", [1, 30], ids=["cold", "hot"])
def test_a_held_leak_never_lands(
    bench: Bench, segment: mmap.mmap, policy: str, writes_before: int
) -> None:
    divergence = bench.leader("--policy", policy, PEER, "segment", "leak", writes_before).diverged()
    assert divergence["kind"] == "shm"
    assert "--shm-pointers" in divergence["hint"] and "main" in divergence["hint"]
    assert divergence["variant"]["backtrace"][0].startswith("main")
    assert word(segment) == writes_before - 1


def test_a_held_copy_never_lands(bench: Bench, segment: mmap.mmap) -> None:
    assert bench.leader(PEER, "segment", "bulk-leak").diverged()["kind"] == "shm"
    assert not any(segment[:])


def test_a_direct_leak_is_found_afterwards(bench: Bench, segment: mmap.mmap) -> None:
    assert bench.leader("--outputs=direct", PEER, "segment", "leak", 30).diverged()["kind"] == "shm"
    assert word(segment) > 1 << 40


@pytest.mark.parametrize("leader_accesses", [0, 1])
def test_an_access_against_a_call_is_a_divergence(
    bench: Bench, segment: mmap.mmap, policy: str, leader_accesses: int
) -> None:
    run = bench.leader(
        "--policy", policy, PEER, "segment", "part", leader_accesses, followers=[bench.follower()]
    )
    run.until_printed("ready")
    pid, mark = run.locate(b"part-mark")
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        segment[:8] = os.pread(memory.fileno(), 8, mark + 16)
    assert run.diverged()["kind"] == "shm"


@pytest.mark.parametrize(("action", "named"), [("xsave", "`xsave "), ("stack", "`push rax`")])
def test_what_cannot_be_replicated_ends_the_run(
    bench: Bench, segment: mmap.mmap, action: str, named: str
) -> None:
    run = bench.leader(PEER, "segment", action).ends(FAILED)
    assert named in run.stderr and "(main+" in run.stderr and "--shm-internal" in run.stderr
    assert not any(segment[:])


def test_no_external_segment_is_executable(bench: Bench, segment: mmap.mmap) -> None:
    assert "refused to map" in bench.leader(PEER, "segment", "execute").verified().stderr


def test_a_profile_spares_the_next_run_its_faults(bench: Bench, segment: mmap.mmap) -> None:
    def run(action: str) -> tuple[int, int]:
        return accesses(bench.leader("--shm-profile=sites", PEER, "segment", action, 50).verified())

    profile = bench.work / "sites"
    assert run("watch")[1] > 0
    # As an editor may leave it.
    profile.write_bytes(
        b"\xef\xbb\xbf# Mine\r\n" + profile.read_bytes().rstrip().replace(b"\n", b"\r\n")
    )
    assert run("add")[1] > 0
    assert run("watch") == run("add") == (50, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("precious\n", "does not begin"),
        ("mvx-shm-profile 2\n", "version 2"),
        ("mvx-shm-profile 1\nab 1\n", "line 2"),
    ],
)
def test_a_bad_profile_is_refused_and_kept(
    bench: Bench, tmp_path: Path, text: str, cause: str
) -> None:
    profile = tmp_path / "profile"
    profile.write_text(text)
    assert cause in bench.leader("--shm-profile", profile, "true").ends(FAILED).stderr
    assert profile.read_text() == text


def test_a_process_with_threads_cannot_join_an_internal_segment(
    bench: Bench, segment: mmap.mmap
) -> None:
    mapping = "import mmap, os; kept = mmap.mmap(os.open('segment', os.O_RDWR), 0)"
    thread = "import _thread, time; _thread.start_new_thread(time.sleep, (99,))"
    child = ["/usr/bin/python3", "-c", f"{thread}; {mapping}"]
    parent = f"{mapping}; exit(os.waitstatus_to_exitcode(os.system({shlex.join(child)!r})))"
    run = bench.leader("--shm-internal=segment", "/usr/bin/python3", "-c", parent).verified(1)
    assert "Map the segment before the fork" in run.stderr and "No such device" in run.stderr
