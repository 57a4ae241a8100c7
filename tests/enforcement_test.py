"""Differences that are easy to miss are found, and less diversity is never a secret."""

import pytest

from tests.harness import PROBES, Bench


@pytest.mark.parametrize("whose", ["parent", "child"])
def test_place_of_a_childs_id_is_compared(bench: Bench, whose: str) -> None:
    divergence = bench.leader(PROBES / "misplaced_id", whose).diverged()
    assert (divergence["syscall"], divergence["kind"]) == ("clone", "argument")
    bench.leader("--diversity=none", PROBES / "misplaced_id", whose).verified()


def test_maps_of_another_proc_are_translated(bench: Bench) -> None:
    command = ("unshare", "-pf", "--mount-proc", "grep", "-m1", "libc", "/proc/self/maps")
    run = bench.leader(*command)
    assert run.diverged()["kind"] == "data"
    assert run.stdout == ""
    assert "libc" in bench.leader("--diversity=none", *command).verified().stdout


def test_heap_that_cannot_move_is_reported(bench: Bench) -> None:
    run = bench.leader("--diversity=full", f"{PROBES}/call_site.no-pie", "libc", 1).verified()
    assert "[heap]" in run.report["not_diversified"]
    assert "cannot move the heap" in run.stderr


@pytest.mark.parametrize(("limit", "listed"), [("unlimited", ["[mappings]"]), ("8388608", [])])
def test_mappings_that_cannot_move_are_reported(
    bench: Bench, limit: str, listed: list[str]
) -> None:
    run = bench.leader("--diversity=full", "ls", via=("prlimit", f"--stack={limit}:")).verified()
    assert run.report["not_diversified"] == listed
    assert ("ulimit -s" in run.stderr) == bool(listed)


@pytest.mark.parametrize("linking", [[], ["-static"]], ids=["dynamic", "static"])
def test_shared_canary_is_reported(bench: Bench, linking: list[str]) -> None:
    (bench.work / "main.c").write_text("int main(void) { return 0; }")
    bench.run("musl-gcc", "-fstack-protector-all", *linking, "main.c")
    run = bench.leader("./a.out").verified()
    assert "[stack canary]" in run.report["not_diversified"]
    assert run.stderr.count("same stack canary") == 1
    assert bench.leader("--diversity=none", "./a.out").verified().stderr == ""
