"""What is caught at a gate, what is given up, and what the report says."""

import os
import signal
import time
from collections.abc import Iterator

import pytest

from tests import proc
from tests.harness import RUNFILES, Bench, Word
from tests.partial.gates import Victim, train
from tests.partial.matrix import CASES, Case, table


@pytest.fixture(scope="module")
def trained(tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Word]]:
    with Bench(tmp_path_factory.mktemp("training")) as bench:
        yield train(bench, ["--partial", "Gate"], Victim.PROGRAM, text=Victim.TRUSTED_INPUT)


def attack(victim: Victim, case: Case) -> None:
    addresses = {name: f"{victim.address_of(name):x}" for name in ("Backdoor", "Wave")}
    victim.job.feed("".join(f"{line.format(**addresses)}\n" for line in case.lines))


every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@every_case
def test_takes_effect_natively(bench: Bench, case: Case) -> None:
    victim = Victim(bench, None)
    attack(victim, case)
    victim.job.until_printed(case.effect)


@every_case
def test_matrix(bench: Bench, trained: list[Word], case: Case, policy: str) -> None:
    victim = Victim(bench, ["--policy", policy, *trained])
    victim.serve("g")
    attack(victim, case)
    if case.kind is None:
        assert case.effect in victim.job.verified().stdout
    else:
        assert victim.job.diverged()["kind"] == case.kind
        assert case.effect not in victim.job.stdout


def test_the_manual_shows_this_matrix() -> None:
    assert f"\n\n{table()}\n\n" in (RUNFILES / "docs/partial.md").read_text(), (
        "Paste the output of `python3 tests/partial/matrix.py` into docs/partial.md."
    )


@pytest.mark.parametrize(("line", "name"), [("x", "Rare"), ("y", "rare_text")])
def test_a_pointer_that_the_profile_lacks_is_named(
    bench: Bench, trained: list[Word], line: str, name: str
) -> None:
    run = bench.leader(*trained, Victim.PROGRAM)
    run.feed(f"g\n{line}\n")
    hint = run.diverged()["hint"]
    assert f"{name} in victim" in hint
    assert "missing from the profile" in hint


def test_further_training_extends_a_profile(bench: Bench, trained: list[Word]) -> None:
    extended = bench.work / "extended"
    training = bench.leader(*trained, "--partial-learn", extended, Victim.PROGRAM)
    training.feed("x\n")
    training.verified()
    run = bench.leader(*trained[:-1], extended, Victim.PROGRAM)
    run.feed("w\nx\n")
    assert run.verified().report["partial_entries"] == 2


def test_a_result_that_depends_on_an_address_is_caught(bench: Bench, trained: list[Word]) -> None:
    run = bench.leader(*trained, Victim.PROGRAM)
    run.feed("h1\n")
    assert "returning" in run.diverged()["variant"]["call"]
    assert "served" not in run.stdout


def test_a_pointer_corrupted_in_the_leader_is_caught(bench: Bench, trained: list[Word]) -> None:
    victim = Victim(bench, trained)
    victim.serve("g")
    spare = victim.address_of("state") + 16
    proc.poke(victim.pid, spare, victim.address_of("Backdoor").to_bytes(8, "little"))
    victim.job.feed("S\n")
    assert "Backdoor" in victim.job.diverged()["hint"]
    assert "backdoor" not in victim.job.stdout


def test_nothing_follows_a_gate_until_it_is_verified(
    bench: Bench, trained: list[Word], policy: str
) -> None:
    flags = ["--policy", policy, "--outputs", "direct", "--follower-timeout", "10m", *trained]
    victim = Victim(bench, flags)
    # By now the trusted part's calls go through the agent.
    for _ in range(5):
        victim.serve("q")
    [replica] = [pid for pid in victim.job.variants() if pid != victim.pid]
    monitor = int(proc.status(replica)["PPid"])
    os.kill(monitor, signal.SIGSTOP)
    victim.job.until("the stop", lambda: proc.status(monitor)["State"].startswith("T"))
    victim.job.feed("q\n")
    time.sleep(0.3)
    assert victim.job.stdout.count("served") == 5
    os.kill(monitor, signal.SIGCONT)
    assert victim.job.verified().stdout.count("served") == 6
