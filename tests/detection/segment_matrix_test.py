"""The rows of the matrix whose attack comes through memory shared with the attacker."""

import pytest

from tests.detection.matrix import POLICIES, SEGMENT_ROWS, Row
from tests.harness import DIVERGED, Bench
from tests.shm.attacks import attack

every_row = pytest.mark.parametrize("row", SEGMENT_ROWS, ids=lambda row: row.name)


@every_row
def test_takes_effect_natively(bench: Bench, row: Row) -> None:
    assert attack(bench, row.name, None, 0).worked


@every_row
@pytest.mark.parametrize("level", POLICIES)
def test_is_stopped_before_any_effect(bench: Bench, row: Row, level: str) -> None:
    job, worked = attack(bench, row.name, ["--policy", level], DIVERGED)
    assert job.diverged()["kind"] == row.kind
    assert not worked


@every_row
def test_without_diversity(bench: Bench, row: Row) -> None:
    assert attack(bench, row.name, ["--diversity=none"], 0).worked
