"""Fixtures for all end-to-end tests."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.harness")

from tests.harness import Bench  # noqa: E402


@pytest.fixture
def bench(tmp_path: Path) -> Iterator[Bench]:
    with Bench(tmp_path) as opened:
        yield opened


@pytest.fixture(params=["socket-rw", "lockstep"], ids=["agent", "monitor"])
def policy(request: pytest.FixtureRequest) -> str:
    """Runs a test with the agent, under the default policy, and without it."""
    return str(request.param)
