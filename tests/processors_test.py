"""Hosts with different processors agree on one, or the run is refused."""

import re

import pytest

from tests.harness import FAILED, GUESTS, Bench, Daemon

POPCNT = 1 << 23  # In ecx of cpuid's leaf 1.


def follower_without(bench: Bench, features: str) -> Daemon:
    return bench.follower(via=["env", f"MVX_HIDE_CPU_FEATURES={features}"])


def offers_popcnt(output: str) -> set[bool]:
    """What each thread and process of the guest `processor` was told."""
    return {bool(int(ecx, 16) & POPCNT) for ecx in re.findall(r"(\w+) \w+, random", output)}


@pytest.mark.parametrize("guest", ["processor", "processor.static"])
def test_what_one_follower_lacks_no_variant_is_offered(bench: Bench, guest: str) -> None:
    whole, lesser = bench.follower(), follower_without(bench, "popcnt,avx2,avx512f")
    run = bench.leader(GUESTS[guest], followers=[whole]).verified()
    assert offers_popcnt(run.stdout) == {True}

    run = bench.leader("--verbose", GUESTS[guest], followers=[whole, lesser]).verified()
    assert offers_popcnt(run.stdout) == {False}
    assert f"{lesser.address} lacks popcnt" in run.stderr


def test_follower_without_a_baseline_feature_is_refused(bench: Bench) -> None:
    daemon = follower_without(bench, "sse2")
    run = bench.leader("touch", "started", followers=[daemon]).ends(FAILED)
    assert f"{daemon.address} lacks sse2" in run.stderr
    assert not (bench.work / "started").exists()
