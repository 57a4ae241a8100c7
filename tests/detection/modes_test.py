"""The flags that change what counts as a divergence, or what follows from one."""

import pytest

from tests.detection.servers import Victim, follower_stopped, launch
from tests.harness import GUESTS, Bench

COUNT = 400


def test_follower_that_loops_times_out(bench: Bench) -> None:
    victim = Victim(bench, "endless-loop", [])
    victim.flip_bit(victim.follower())
    assert victim.ask_last(Victim.HARMLESS) == b""
    divergence = victim.job.diverged()
    assert divergence["kind"] == "timeout"
    assert divergence["variant"]["backtrace"][0].startswith("AwaitBalance")


def test_long_computation_is_no_timeout(bench: Bench) -> None:
    # Longer than a follower may take where the leader took no time.
    job = launch(bench, ["--follower-timeout=10m"], "compute", 4)
    job.until_printed("ready")
    # The follower's time counts only while the leader's next event waits for it.
    with follower_stopped(job):
        job.feed("\n")
        job.until("the leader to finish", (bench.work / "log").read_text)
    job.verified()


def test_alert_drops_only_the_follower_that_disagrees(bench: Bench) -> None:
    victim = Victim(bench, "balance", ["--on-divergence=alert", "--local-followers=2"])
    victim.flip_bit(victim.follower())
    assert victim.ask(Victim.HARMLESS) == Victim.BALANCE
    assert victim.ask_last(Victim.HARMLESS) == Victim.BALANCE
    report = victim.job.ends().report
    states = {each["state"]: each["address"] for each in report["followers"]}
    assert (report["outcome"], set(states)) == ("exited", {"diverged", "verified"})
    assert report["divergence"]["follower"] == states["diverged"]
    assert states["diverged"] in victim.job.stderr
    assert "UNPROTECTED" not in victim.job.stderr


def test_alert_lets_an_attack_through_and_says_so(bench: Bench, policy: str) -> None:
    victim = Victim(bench, "format-string", ["--on-divergence=alert", "--policy", policy])
    assert int(victim.ask_last(b"%p"), 16) in victim.image
    assert victim.job.ends().report["divergence"]["kind"] == "data"
    assert "UNPROTECTED" in victim.job.stderr


def waits(bench: Bench, call: str, exemption: float) -> int:
    """How many of COUNT calls wait for the follower."""
    flags = ["--policy=lockstep", f"--temporal-exemption={exemption}"]
    runs = [launch(bench, flags, "repeat", call, count) for count in (COUNT, 0)]
    all_calls, start_up = (run.verified().report["calls"]["lockstep"] for run in runs)
    return int(all_calls - start_up)


@pytest.mark.parametrize(
    ("exemption", "least", "most"),
    # The first calls always wait. For one half, the bounds are eight standard deviations apart
    # from the mean.
    [(0, COUNT, COUNT), (0.5, 136, 296), (1, 10, 50)],
)
def test_exemption_skips_waits(bench: Bench, exemption: float, least: int, most: int) -> None:
    assert least <= waits(bench, "getppid", exemption) <= most


@pytest.mark.parametrize("call", ["rmdir", "write"])
def test_exemption_spares_neither_lockstep_calls_nor_outputs(bench: Bench, call: str) -> None:
    assert waits(bench, call, 1) == COUNT


def test_exemption_lets_no_leak_out(bench: Bench) -> None:
    flags = ["--policy=lockstep", "--temporal-exemption=1"]
    victim = Victim(bench, "format-string", flags, requests=100)
    assert victim.ask_last(b"%p") == b""
    assert victim.job.diverged()["kind"] == "data"


@pytest.mark.parametrize("value", ["stack", "heap", "mapping"])
def test_only_full_diversity_moves_data(bench: Bench, value: str) -> None:
    assert launch(bench, ["--diversity=code"], "emit", value, 0, 1).verified().stdout != ""
    run = launch(bench, ["--diversity=full"], "emit", value, 0, 1)
    assert "an address on the stack or heap" in run.diverged()["hint"]
    assert run.stdout == ""


@pytest.mark.parametrize(
    "guest", ["data_race", "dlopen", "epoll_data", "fork", "own_maps", "nested_signals", "tcp"]
)
def test_programs_run_under_full_diversity(bench: Bench, guest: str) -> None:
    assert bench.leader("--diversity=full", GUESTS[guest]).verified().stdout.endswith("ok\n")
