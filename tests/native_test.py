"""Every guest passes without mvx, so a failure under it is mvx's."""

import pytest

from tests.harness import GUESTS, Bench


def test_guests_are_found() -> None:
    assert {"files", "clocks.static"} <= GUESTS.keys()


@pytest.mark.parametrize("name", GUESTS)
def test_guest(bench: Bench, name: str) -> None:
    assert bench.run(GUESTS[name]).endswith("\nok\n")
