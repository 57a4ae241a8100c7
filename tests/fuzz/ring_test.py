"""A monitor needs a traced variant to read a ring or a slot, so those are fuzzed end to end."""

import os
import signal
import subprocess

import pytest

from tests import proc
from tests.harness import DIVERGED, FAILED, RUNFILES, Bench, Job, Word, eventually

SCRIBBLER = RUNFILES / "tests/fuzz/scribbler"
# More of them: --test_env=MVX_TEST_SEEDS=1000
SEEDS = range(int(os.environ.get("MVX_TEST_SEEDS", 40)))
WORDS = int(subprocess.check_output([SCRIBBLER, "words"]))


def scribble(bench: Bench, *arguments: Word) -> Job:
    """A finished run, which was sound until the corruption and which the leader ended in order."""
    run = bench.leader(SCRIBBLER, *arguments)
    eventually("the run to end", lambda: proc.has_ended(run.pid))
    assert (bench.work / "started").exists(), run.stderr
    run.ends(run.report["exit_status"])
    assert run.stderr.isascii()
    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_forged_records_halt_the_run(bench: Bench, seed: int) -> None:
    run = scribble(bench, "records", seed)
    assert run.report["exit_status"] in (DIVERGED, FAILED), run.stderr
    assert run.stdout == ""


@pytest.mark.parametrize("seed", range(max(WORDS, len(SEEDS))))
def test_overwritten_slot_harms_no_monitor(bench: Bench, seed: int) -> None:
    """Both variants overwrite the word. The run halts, or they go on or crash in agreement."""
    run = scribble(bench, "slot", seed % WORDS, seed)
    status = run.report["exit_status"]
    if status not in (DIVERGED, FAILED):
        assert (status, run.stdout) in [(0, "out"), (128 + signal.SIGSEGV, "")], run.stderr
        run.verified(status)


def test_overwriting_reaches_the_slot(bench: Bench) -> None:
    """The first word says where the agent is, so no call can go through the agent afterwards."""
    scribble(bench, "slot", 0, 0).verified(128 + signal.SIGSEGV)


def test_record_of_a_call_that_no_agent_makes_is_refused(bench: Bench) -> None:
    assert "overwritten the agent's records" in scribble(bench, "lockstep").ends(FAILED).stderr
