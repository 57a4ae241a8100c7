"""Every guest passes under mvx, with the agent and without it."""

import signal

import pytest

from tests.harness import GUESTS, Bench

# Between them, these make calls of every level.
SAMPLE = ["files", "tcp", "epoll_data", "signal_storm"]


@pytest.mark.parametrize("name", GUESTS)
def test_guest(bench: Bench, name: str, policy: str) -> None:
    run = bench.leader("--policy", policy, GUESTS[name]).verified()
    assert run.stdout.endswith("\nok\n")
    assert run.complaints == ""


@pytest.mark.parametrize("name", SAMPLE)
@pytest.mark.parametrize(
    "flag",
    [
        "--policy=base",
        "--policy=nonsocket-ro",
        "--policy=nonsocket-rw",
        "--policy=socket-ro",
        "--outputs=direct",
        "--diversity=none",
        "--max-lag=64KiB",
        "--local-followers=3",
    ],
)
def test_other_settings(bench: Bench, name: str, flag: str) -> None:
    assert bench.leader(flag, GUESTS[name]).verified().stdout.endswith("\nok\n")


def test_daemons_serve_several_leaders_at_once(bench: Bench) -> None:
    daemons = [bench.follower(), bench.follower()]
    names = ["data_race", "file_mappings", "shared_memory", "spawn"]
    runs = [bench.leader(GUESTS[name], followers=daemons, cwd=bench.new_folder()) for name in names]
    for run in runs:
        assert run.verified().stdout.endswith("\nok\n")


def test_report_names_an_executable_that_cannot_move(bench: Bench) -> None:
    assert bench.leader(GUESTS["clocks"]).verified().report["not_diversified"] == []
    [fixed] = bench.leader(GUESTS["clocks.no-pie"]).verified().report["not_diversified"]
    assert "clocks.no-pie" in fixed


def test_signals_for_the_monitor_hide_none_of_the_program(bench: Bench) -> None:
    loop = 'echo started; for i in $(seq 30); do "$0" || exit 1; done; echo ended'
    run = bench.leader("sh", "-c", loop, GUESTS["queued_signals"])
    run.until_printed("started")
    for _ in range(20_000):
        if run.stderr or "ended" in run.stdout:
            break
        run.signal(signal.SIGCHLD)
    assert run.verified().stdout.count("\nok\n") == 30
