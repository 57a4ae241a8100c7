"""A seccomp filter around one host's monitor, as a container or a unit has, is no divergence."""

import pytest

from tests.harness import GUESTS, PROBES, Bench

FILTERED = [PROBES / "filtered"]


def test_leaders_filter_decides_for_all(bench: Bench, policy: str) -> None:
    run = bench.leader(
        "--policy", policy, "mkfifo", "fifo", via=FILTERED, followers=[bench.follower()]
    )
    assert "out of domain" in run.verified(1).stderr


def test_followers_filter_decides_nothing(bench: Bench, policy: str) -> None:
    daemon = bench.follower(via=FILTERED)
    bench.leader("--policy", policy, "mkfifo", "fifo", followers=[daemon]).verified()
    assert (bench.work / "fifo").is_fifo()


@pytest.mark.parametrize(
    "name", ["signal_storm", "spawn", "own_filter", "cancellation", "faults", "counting_loops"]
)
def test_guest_under_a_filter(bench: Bench, policy: str, name: str) -> None:
    run = bench.leader("--policy", policy, GUESTS[name], via=FILTERED).verified()
    assert run.stdout.endswith("\nok\n")
