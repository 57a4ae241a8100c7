"""Every guest passes while its only follower is replaced, again and again, at seeded moments."""

import os
import random
import time
from pathlib import Path

import pytest

from tests.harness import GUESTS, PROBES, Bench
from tests.healing.steering import Control
from tests.shm.programs import GUESTS as SHM_GUESTS
from tests.threads.programs import GUESTS as THREAD_GUESTS
from tests.threads.programs import PARALLEL_MODES

SEED = os.environ.get("MVX_TEST_SEED", "1")
REPLACEMENTS = int(os.environ.get("MVX_TEST_REPLACEMENTS", 3))

# Most guests end sooner than a join, so they run in a loop. It rests between two rounds until a
# join has ended, since nobody catches up with a program that never waits for anything.
LOOP = """echo started; n=0
until [ -e stop ]; do
  n=$((n + 1)); mkdir $n; (cd $n; exec "$0" >out) || { cat $n/out; exit 1; }
  while [ -e joining ]; do sleep 0.05; done
done"""


def passes(bench: Bench, guest: Path, *flags: str) -> None:
    control = Control(bench)
    run = bench.leader(control.flag, *flags, "sh", "-c", LOOP, guest)
    run.until_printed("started")
    dice = random.Random(SEED + guest.name)
    try:
        for turn in range(REPLACEMENTS):
            time.sleep(0.05 + dice.expovariate(20))
            (bench.work / "joining").touch()
            control.replace_embedded(turn)
            (bench.work / "joining").unlink()
    except AssertionError as failure:
        raise AssertionError(f"{failure}\n{run.stdout}\n{run.stderr}") from None
    (bench.work / "stop").touch()
    report = run.ends().report
    [last] = [each for each in report["followers"] if each["state"] != "removed"]
    assert (last["state"], last["events_verified"]) == ("verified", report["events"])
    assert (bench.work / "1/out").read_text().endswith("ok\n")


def one_of(name: str, *choices: str) -> str:
    return random.Random(SEED + name).choice(choices)


@pytest.mark.parametrize("name", [name for name in GUESTS if not name.endswith("pie")])
def test_guest(bench: Bench, name: str) -> None:
    policy = one_of(name, "socket-rw", "socket-rw", "nonsocket-ro", "lockstep")
    passes(bench, GUESTS[name], f"--policy={policy}")


def test_threads_that_are_pre_empted(bench: Bench) -> None:
    passes(bench, PROBES / "any_computation")


@pytest.mark.parametrize("name", THREAD_GUESTS)
def test_parallel_threads(bench: Bench, name: str) -> None:
    passes(bench, THREAD_GUESTS[name], f"--threads={one_of(name, *PARALLEL_MODES)}")


@pytest.mark.parametrize("name", SHM_GUESTS)
def test_shared_memory(bench: Bench, name: str) -> None:
    flag = one_of(name, "--diversity=full", "--shm-pointers", "--policy=lockstep")
    passes(bench, SHM_GUESTS[name], flag)
