"""A sample of the outside suites loses nothing under mvx, and they run confined."""

import pytest

from tests.compat import jail
from tests.compat.main import main


@pytest.mark.parametrize("suite", ["cpython", "stress-ng", "memccapable"])
def test_sample(suite: str) -> None:
    assert main(["--quick", "--require=100", "--time-limit=90", suite]) == 0


def test_commands_have_no_privileges_and_only_loopback() -> None:
    script = "id -u; grep CapEff /proc/self/status; ip -brief link"
    user, capabilities, *links = jail.run(["sh", "-c", script], {}, 90).output.splitlines()
    assert user != "0"
    assert int(capabilities.split()[1], 16) == 0
    assert [link.split()[0] for link in links if "DOWN" not in link] == ["lo"]


def test_time_limit_ends_a_command() -> None:
    assert jail.run(["sleep", "infinity"], {}, 3).status is None
