"""A thread that computes is pre-empted, and in the same state in every variant."""

import pytest

from tests.harness import MVXCTL, PROBES, Bench

PYTHON = """
import threading, time
thread = threading.Thread(target=time.sleep, args=[0.01])
thread.start()
rounds, names = 0, {}
while thread.is_alive():
    rounds += 1
    names[rounds % 1000] = str(rounds)
print(rounds, "ok")
"""
PERL = '$SIG{ALRM} = sub { $rung = 1 }; alarm 1; $rounds++ until $rung; print "$rounds ok\\n"'


@pytest.mark.parametrize(
    "flag", ["--policy=lockstep", "--diversity=full", "--slide-images", "--local-followers=2"]
)
def test_any_computation(bench: Bench, flag: str) -> None:
    assert bench.leader(flag, PROBES / "any_computation").verified().stdout.endswith("\nok\n")


@pytest.mark.parametrize("command", [("/usr/bin/python3", "-c", PYTHON), ("perl", "-e", PERL)])
def test_interpreter(bench: Bench, command: tuple[str, ...]) -> None:
    assert bench.leader(*command).verified().stdout.endswith(" ok\n")


@pytest.mark.parametrize(
    "way", ["end-soon", "never-meet", "residue", "slow-outer", "cycles", "generate"]
)
def test_awkward_computation(bench: Bench, way: str) -> None:
    run = bench.leader("--record", "run.mvx", PROBES / "computers", way)
    assert run.verified().stdout.endswith("\nok\n")
    assert "the program's end" in bench.run(MVXCTL, "replay", "run.mvx")


def test_recording_replays(bench: Bench) -> None:
    bench.leader("--record", "run.mvx", PROBES / "any_computation").verified()
    assert "the program's end" in bench.run(MVXCTL, "replay", "run.mvx")
    assert "is pre-empted at" in bench.run(MVXCTL, "dump", "run.mvx")


def test_turn_rarely_ends_in_passing(bench: Bench) -> None:
    assert int(bench.leader(PROBES / "passing").verified().stdout) < 50
