"""The threaded guests pass natively and under `serial`, so a failure in parallel is that mode's."""

import pytest

from tests.harness import Bench
from tests.threads.programs import GUESTS, HERE, SEEDS, generated


def test_guests_are_found() -> None:
    assert {"openmp", "pool", "queue", "mutexes.static"} <= GUESTS.keys()


@pytest.mark.parametrize("name", GUESTS)
def test_guest(bench: Bench, name: str) -> None:
    assert bench.run(GUESTS[name]).endswith("\nok\n")
    assert bench.leader(GUESTS[name]).verified().stdout.endswith("\nok\n")


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_generated_program_shows_its_schedule(bench: Bench, seed: int) -> None:
    program = generated(bench, seed)
    first = bench.run(program)
    assert any(bench.run(program) != first for _ in range(200))
    assert bench.leader(program).verified().stdout.endswith("\nok\n")


def test_races_are_repeated(bench: Bench) -> None:
    assert bench.leader(HERE / "races", "lock").verified().stdout.endswith("\nok\n")
