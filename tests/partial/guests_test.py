"""Each guest runs verified, and is inside and outside its gates where it says so."""

from collections.abc import Iterator
from typing import NamedTuple

import pytest

from tests.harness import FAILED, Bench, Word
from tests.partial.gates import PROGRAMS, train

GATE = ["--partial", "Gate"]
WITH_CALLEE = [*GATE, "--partial-trust", "Trusted"]


class Guest(NamedTuple):
    name: str
    flags: list[str]
    entries: int
    # The number of its last call of Inside.
    probes: int


GUESTS = [
    Guest("nesting", GATE, 3, 2),
    Guest("jumps", WITH_CALLEE, 10, 2),
    Guest("jumps.static-pie", WITH_CALLEE, 10, 2),
    # Its own addresses are the same in all variants.
    Guest("jumps.no-pie", WITH_CALLEE, 10, 0),
    Guest("exceptions", ["--partial", "parser::Gate", "--partial-trust", "Trusted"], 8, 2),
    Guest("signals", GATE, 6, 1),
    Guest("mappings", GATE, 34, 1),
    Guest("workers", GATE, 83, 3),
    Guest("threads", GATE, 77, 2),
    Guest("endings", GATE, 7, 1),
    Guest("callees", WITH_CALLEE, 4, 2),
    Guest("plugins", [*GATE, "--partial-trust", "libm.so:cbrt"], 2, 1),
    Guest("marks", ["--partial", "mvx_enter"], 5, 3),
    Guest("unreplicable", GATE, 8, 1),
]


@pytest.fixture(scope="module", params=GUESTS, ids=lambda guest: guest.name)
def guest(request: pytest.FixtureRequest) -> Guest:
    return request.param


@pytest.fixture(scope="module")
def command(guest: Guest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Word]]:
    program = PROGRAMS / guest.name
    with Bench(tmp_path_factory.mktemp("training")) as bench:
        assert bench.run(program).endswith("ok\n")
        yield [*train(bench, guest.flags, program), program]


@pytest.mark.parametrize(
    ("level", "method"), [("socket-rw", ""), ("lockstep", ""), ("socket-rw", "compare")]
)
def test_runs(bench: Bench, guest: Guest, command: list[Word], level: str, method: str) -> None:
    bench.environment["MVX_DIRTY_PAGES"] = method
    run = bench.leader("--policy", level, *command).verified()
    assert run.stdout.endswith("ok\n")
    assert run.complaints == ""
    assert run.report["partial_entries"] == guest.entries


def test_is_compared_inside(bench: Bench, guest: Guest, command: list[Word]) -> None:
    for probe in range(1, guest.probes + 1):
        bench.environment["PROBE"] = str(probe)
        run = bench.leader(*command)
        assert "leaked" in run.diverged()["leader"]["call"], probe
        assert "leaked" not in run.stdout


def test_runs_with_sliding_images(bench: Bench, command: list[Word]) -> None:
    bench.leader("--slide-images", *command).verified()


def test_declared_pointers_need_no_profile(bench: Bench) -> None:
    bench.leader("--partial", "mvx_enter", PROGRAMS / "marks").verified()


def test_marks_do_nothing_in_a_whole_run(bench: Bench) -> None:
    run = bench.leader(PROGRAMS / "marks")
    assert "outside" in run.diverged()["leader"]["call"]


def test_a_gate_cannot_write_to_a_segment(bench: Bench) -> None:
    flags = train(bench, GATE, PROGRAMS / "unreplicable")
    bench.environment["WRITE"] = "1"
    run = bench.leader(*flags, PROGRAMS / "unreplicable").ends(FAILED)
    assert "a gate writes to a shared mapping, at Gate" in run.stderr
    assert (bench.work / "segment").read_bytes().startswith(b"1 0x")


def test_threads_with_a_writable_segment_are_refused(bench: Bench) -> None:
    bench.environment["THREAD"] = "1"
    run = bench.leader(*GATE, PROGRAMS / "unreplicable").ends(FAILED)
    assert "several threads and a writable shared mapping" in run.stderr
