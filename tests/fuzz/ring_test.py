"""A leader's monitor needs a traced variant to read a ring, so that is fuzzed end to end."""

import os

import pytest

from tests import proc
from tests.harness import DIVERGED, FAILED, RUNFILES, Bench, eventually

# More of them: --test_env=MVX_TEST_SEEDS=1000
SEEDS = range(int(os.environ.get("MVX_TEST_SEEDS", 40)))


@pytest.mark.parametrize("seed", SEEDS)
def test_forged_records_halt_the_run(bench: Bench, seed: int) -> None:
    run = bench.leader(RUNFILES / "tests/fuzz/scribbler", seed)
    eventually("the run to end", lambda: proc.has_ended(run.pid))
    status = run.report["exit_status"]
    run.ends(status)
    assert status in (DIVERGED, FAILED), run.stderr
    assert run.stdout == "" and run.stderr.isascii()
