"""A recorded run can be checked and read later, with nothing but its file."""

import re
import shutil
import signal
import stat
from pathlib import Path

import pytest

from tests.harness import DIVERGED, FAILED, GUESTS, MVXCTL, PROBES, Bench

RECORD = ("--record", "run.mvx")
# Made once from version1.S, which says how. It must never be made again.
VERSION_1 = Path(__file__).absolute().parent / "version1.mvx"


def replay(bench: Bench, *flags: str, status: int = 0) -> str:
    job = bench.start(MVXCTL, "replay", *flags, "run.mvx").ends(status)
    return job.stdout + job.stderr


@pytest.mark.parametrize("guest", ["data_race", "dlopen", "nested_signals", "spawn", "tcp"])
def test_guest_replays(bench: Bench, guest: str, policy: str) -> None:
    recording = bench.new_folder() / "run.mvx"
    bench.leader("--record", recording, "--policy", policy, GUESTS[guest]).verified()
    assert "the program's end" in bench.run(MVXCTL, "replay", recording)


def test_needs_no_other_file_and_has_no_effect(bench: Bench) -> None:
    program = shutil.copy("/bin/mkdir", bench.work / "program")
    bench.leader(*RECORD, program, "made").verified()
    assert stat.S_IMODE((bench.work / "run.mvx").stat().st_mode) == 0o600
    program.unlink()
    (bench.work / "made").rmdir()
    replay(bench)
    assert not (bench.work / "made").exists()


def test_divergence_is_found_again(bench: Bench) -> None:
    bench.leader(*RECORD, PROBES / "leak", "code", "write").diverged()
    assert "disagrees at write" in replay(bench, status=DIVERGED)
    assert "the halt" in replay(bench, "--diversity", "none")
    assert "recorded under" in replay(bench, "--diversity", "full", status=FAILED)


def test_replay_can_add_diversity(bench: Bench) -> None:
    bench.leader(*RECORD, "--diversity", "none", PROBES / "leak", "code", "write").verified()
    replay(bench)
    replay(bench, "--diversity", "code", status=DIVERGED)


def test_limit_ends_the_recording_and_not_the_run(bench: Bench) -> None:
    program = ("dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=200")
    run = bench.leader(*RECORD, "--record-limit", "8MiB", *program).verified()
    assert run.stderr.count("--record-limit") == 1
    assert (bench.work / "run.mvx").stat().st_size <= 8 << 20
    assert "was full" in replay(bench)


def test_large_inputs(bench: Bench) -> None:
    bench.leader(*RECORD, "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=40").verified()
    assert "the program's end" in replay(bench)


def test_recording_outlasts_the_followers(bench: Bench) -> None:
    daemon = bench.follower()
    flags = (*RECORD, "--min-followers=0")
    script = f"echo ready; read -r line; {GUESTS['data_race']}"
    run = bench.leader(*flags, "sh", "-c", script, followers=[daemon])
    run.until_printed("ready")
    daemon.kill()
    run.until("the loss", lambda: "UNPROTECTED" in run.stderr)
    run.ends()
    assert "the program's end" in replay(bench)


def test_killed_leader_leaves_what_can_be_read(bench: Bench) -> None:
    run = bench.leader(*RECORD, "sh", "-c", "echo ready; read -r line")
    run.until_printed("ready")
    run.signal(signal.SIGKILL)
    run.ends(-signal.SIGKILL)
    assert "truncated" in replay(bench, status=FAILED)
    dump = bench.start(MVXCTL, "dump", "run.mvx").ends(FAILED)
    assert 'write(1, "ready\\n", 6)' in dump.stdout and "truncated" in dump.stderr


def test_dump_shows_the_programs_bytes_as_text(bench: Bench) -> None:
    program = shutil.copy("/bin/echo", bench.work / "e\x1bcho")
    bench.leader(*RECORD, program, "\x1b[2J").verified()
    text = bench.run(MVXCTL, "dump", "run.mvx")
    assert '[1] write(1, "\\x1b[2J\\n", 5) = 5\n' in text
    assert re.fullmatch(r"[ -~\n]*", text)


@pytest.mark.parametrize(
    "flags", [("--record", "no/folder"), ("--record", "/dev/null"), (*RECORD, "--record-limit=9")]
)
def test_program_does_not_start_without_its_recording(bench: Bench, flags: tuple[str, ...]) -> None:
    run = bench.leader(*flags, "echo", "ran").ends(FAILED)
    assert "cannot record" in run.stderr and run.stdout == ""


def test_version_1_still_replays(bench: Bench) -> None:
    assert "the program's end" in bench.run(MVXCTL, "replay", VERSION_1)
    text = bench.run(MVXCTL, "dump", VERSION_1)
    assert "getrandom(" in text and text.endswith("+++ the run ended with status 7 +++\n")
