"""Followers repeat the leader's order of synchronisation, however their own threads are run."""

import contextlib
import os
import random
import threading
from collections.abc import Iterator

import pytest

from tests import proc
from tests.harness import DIVERGED, MVXCTL, Bench, Job, eventually
from tests.threads.programs import GUESTS, HERE, PARALLEL_MODES, SEEDS, generated


@contextlib.contextmanager
def scheduling_noise(run: Job, seed: int) -> Iterator[None]:
    """Keeps moving the threads of all variants and monitors between processors."""
    dice, stopped = random.Random(seed), threading.Event()
    processors = sorted(os.sched_getaffinity(0))

    def shuffle() -> None:
        while not stopped.wait(0.005):
            with contextlib.suppress(OSError):
                for pid in proc.descendants(run.pid):
                    for thread in os.listdir(f"/proc/{pid}/task"):
                        some = dice.sample(processors, dice.randint(1, len(processors)))
                        os.sched_setaffinity(int(thread), some)

    shuffler = threading.Thread(target=shuffle)
    shuffler.start()
    try:
        yield
    finally:
        stopped.set()
        shuffler.join()


def check(run: Job) -> None:
    assert run.verified().stdout.endswith("\nok\n")
    assert run.complaints == "" and run.report["sync_ops"] > 0


@pytest.mark.parametrize("name", GUESTS)
def test_guest(bench: Bench, name: str) -> None:
    check(bench.leader("--threads=wall-of-clocks", "--local-followers=2", GUESTS[name]))


@pytest.mark.parametrize("name", ["mutexes", "openmp", "pool", "processes", "queue"])
@pytest.mark.parametrize("mode", PARALLEL_MODES[1:])
def test_other_modes(bench: Bench, name: str, mode: str) -> None:
    check(bench.leader("--threads", mode, GUESTS[name]))


@pytest.mark.parametrize("flag", ["--policy=lockstep", "--max-lag=64KiB", "--diversity=none"])
def test_other_settings(bench: Bench, flag: str) -> None:
    check(bench.leader("--threads=wall-of-clocks", flag, GUESTS["queue"]))


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_program_with_noise(bench: Bench, seed: int) -> None:
    mode = PARALLEL_MODES[seed // 2 % len(PARALLEL_MODES)]
    run = bench.leader("--threads", mode, "--local-followers=2", generated(bench, seed))
    with scheduling_noise(run, seed):
        check(run)


def test_daemons_and_recordings(bench: Bench) -> None:
    daemons = [bench.follower(), bench.follower()]
    flags = ("--threads=wall-of-clocks", "--record=run.mvx")
    check(bench.leader(*flags, GUESTS["waits"], followers=daemons))
    bench.run(MVXCTL, "replay", "run.mvx")
    assert "exit_group" in bench.run(MVXCTL, "dump", "run.mvx")


@pytest.mark.parametrize("decides", ["output", "lock", "call", "order"])
def test_a_race_ends_with_a_hint_or_does_not_show(bench: Bench, decides: str) -> None:
    run = bench.leader("--threads=wall-of-clocks", HERE / "races", decides)
    eventually("the run to end", lambda: proc.has_ended(run.pid))
    if run.report["exit_status"] == DIVERGED:
        assert "--threads serial" in run.diverged()["hint"]
        assert "--threads serial" in run.stderr
    else:
        run.verified()
