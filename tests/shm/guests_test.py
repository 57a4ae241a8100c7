"""Each guest passes natively, and under every setting that changes how its accesses are made."""

import pytest

from tests.harness import MVXCTL, Bench
from tests.shm.programs import GUESTS, PROGRAMS, accesses

PARALLEL = ["wall-of-clocks", "partial-order", "total-order"]
every_guest = pytest.mark.parametrize("name", GUESTS)


def passes(bench: Bench, *arguments: object) -> tuple[int, int]:
    run = bench.leader(*map(str, arguments)).verified()
    assert run.stdout.endswith("ok\n")
    assert run.complaints == ""
    return accesses(run)


@every_guest
def test_natively(bench: Bench, name: str) -> None:
    assert bench.run(GUESTS[name]).endswith("\nok\n")


@every_guest
def test_guest(bench: Bench, name: str, policy: str) -> None:
    agent, monitor = passes(bench, "--policy", policy, GUESTS[name])
    assert agent + monitor > 0 and (agent == 0 or policy != "lockstep")


@every_guest
def test_with_other_settings(bench: Bench, name: str) -> None:
    flags = ["--outputs=direct", "--diversity=full", "--local-followers=2", "--max-lag=4KiB"]
    passes(bench, *flags, GUESTS[name])


@pytest.mark.parametrize("name", ["threads", "calls"])
@pytest.mark.parametrize("mode", PARALLEL)
def test_with_parallel_threads(bench: Bench, name: str, mode: str) -> None:
    assert passes(bench, "--threads", mode, GUESTS[name])[0] > 0


@pytest.mark.parametrize("linking", ["", ".static", ".no-pie"])
def test_a_bulk_call_is_one_access_whatever_its_size(bench: Bench, linking: str) -> None:
    # It makes 400 calls, and 80 copies that prepare some of them.
    agent, monitor = passes(bench, f"{GUESTS['bulk']}{linking}", 150_000)
    assert 400 < agent <= 480 and monitor == 0


@pytest.mark.parametrize("pattern", ["counts", "./c*", "*/counts", "other, count?"])
def test_an_internal_segment_is_ordinary_memory(bench: Bench, pattern: str) -> None:
    assert passes(bench, "--shm-internal", pattern, GUESTS["by_name"]) == (0, 0)


@pytest.mark.parametrize(
    "flag", ["--policy=lockstep", "--diversity=full", "--threads=wall-of-clocks"]
)
def test_internal_segments_with_other_settings(bench: Bench, flag: str) -> None:
    assert passes(bench, flag, "--shm-internal=counts", GUESTS["by_name"]) == (0, 0)
    assert passes(bench, flag, "--shm-internal=sysv:*", GUESTS["system_v"]) == (0, 0)


def test_all_users_of_linked_internal_segments_take_turns(bench: Bench) -> None:
    assert passes(bench, "--shm-internal=counts?", GUESTS["chain"]) == (0, 0)


@pytest.mark.parametrize("diversity", ["code", "full"])
def test_pointers_come_back_as_each_variants_own(bench: Bench, policy: str, diversity: str) -> None:
    passes(
        bench, "--policy", policy, "--diversity", diversity, "--shm-pointers", PROGRAMS / "pointers"
    )


def test_a_recording_has_the_accesses(bench: Bench) -> None:
    recording = bench.new_folder() / "run.mvx"
    passes(bench, "--record", recording, "--shm-pointers", PROGRAMS / "pointers")
    bench.run(MVXCTL, "replay", recording)
    transcript = bench.run(MVXCTL, "dump", recording)
    assert "memmove writes 800 shared bytes" in transcript
    assert "an atomic instruction exchanges 8 shared bytes" in transcript
