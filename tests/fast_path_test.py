"""Relaxed calls go through the agent, only through it, and the program cannot change it."""

from typing import Any

import pytest

from tests.harness import PROBES, Bench

COUNT = 2000


def calls(bench: Bench, site: str, *flags: str, program: str = "call_site") -> Any:
    run = bench.leader(*flags, PROBES / program, site, COUNT).verified()
    assert run.stdout == "ok\n"
    return run.report["calls"]


@pytest.mark.parametrize("program", ["call_site", "call_site.static", "call_site.static-pie"])
def test_agent_makes_relaxed_calls(bench: Bench, program: str) -> None:
    counted = calls(bench, "libc", program=program)
    assert counted["agent"] > COUNT * 0.9
    assert counted["monitor"] < COUNT * 0.1


def test_lockstep_has_no_agent(bench: Bench) -> None:
    counted = calls(bench, "libc", "--policy=lockstep")
    assert counted["agent"] == 0
    assert counted["lockstep"] >= COUNT


def test_instruction_outside_the_agent_always_stops_in_the_monitor(bench: Bench) -> None:
    counted = calls(bench, "generated")
    assert counted["monitor"] >= COUNT
    assert counted["agent"] < COUNT * 0.1


@pytest.mark.parametrize(
    "way",
    [
        "munmap",
        "munmap-around",
        "mprotect",
        "mmap",
        "mremap-away",
        "mremap-over",
        "read",
        "mem",
        "mem-link",
    ],
)
def test_program_cannot_change_the_agent(bench: Bench, way: str) -> None:
    # Without diversity all variants agree on the attempt, so that only the guard can stop it.
    assert (
        bench.leader("--diversity=none", PROBES / "change_agent", way).verified().stdout == "ok\n"
    )


@pytest.mark.parametrize("way", ["plain", "generated", "mapped", "dropped", "fork", "exec"])
def test_rdtsc_is_replicated_while_clocks_are_fast(bench: Bench, way: str) -> None:
    printed = bench.leader(PROBES / "busy_clock", way).verified().stdout
    assert "\npatched\n" in f"\n{printed}"
    assert printed.endswith("\nok\n")


def test_clocks_stay_slow_beside_generated_code(bench: Bench) -> None:
    assert "as it was" in bench.leader(PROBES / "busy_clock", "generated-before").verified().stdout
