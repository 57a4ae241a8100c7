"""Relaxed calls go through the agent, only through it, and the program cannot change it."""

from typing import Any

import pytest

from tests.harness import GUESTS, PROBES, Bench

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


def test_site_without_a_long_instruction(bench: Bench) -> None:
    assert calls(bench, "short")["agent"] > COUNT * 0.9


def test_calls_that_only_prepare_wait_under_a_stricter_policy(bench: Bench) -> None:
    def waits(policy: str) -> list[int]:
        run = bench.leader("--policy", policy, "sh", "-c", "umask 77; cd /; exec 5>&1").verified()
        counts = {stop["cause"]: stop["waits"] for stop in run.report["stops"]}
        return [counts[cause] for cause in ("umask", "chdir", "dup2")]

    assert max(waits("socket-rw")) == 0 < min(waits("nonsocket-ro"))


@pytest.mark.parametrize(
    ("flag", "opened", "access", "waits"),
    [
        ("--policy=nonsocket-ro", "'page'", "READ", False),
        ("--policy=base", "'page'", "READ", True),
        ("--policy=socket-rw", "'page', 'r+'", "READ", True),
        ("--policy=socket-rw", "'page', 'r+'", "WRITE", True),
        ("--policy=socket-rw", "'page'", "COPY", True),
        ("--policy=socket-rw", "'/usr/bin/env'", "READ", True),
        ("--shm-internal=page", "'page'", "READ", True),
        ("--shm-pointers", "'page'", "READ", True),
        ("--temporal-exemption=1", "'page', 'r+'", "READ", True),
        ("--temporal-exemption=1 --policy=base", "'page'", "READ", True),
    ],
)
def test_which_mappings_of_a_file_wait(
    bench: Bench, flag: str, opened: str, access: str, waits: bool
) -> None:
    (bench.work / "page").write_text("\x7f")
    mapping = f"mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_{access})"
    script = f"import mmap; file = open({opened}); print(sum({mapping}[0] for _ in range(99)))"
    run = bench.leader(*flag.split(), "/usr/bin/python3", "-c", script).verified()
    assert int(run.stdout) == 99 * 0x7F
    [mappings] = (stop for stop in run.report["stops"] if stop["cause"] == "mmap")
    assert (mappings["waits"] >= 99) == waits


def test_mapping_shows_held_output(bench: Bench) -> None:
    script = """if True:
        import mmap, os
        file = open("/proc/self/fd/1")
        for round in range(50):
            os.write(1, b"x" * 4096)
            assert mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)[4096 * round] == ord("x")
    """
    assert bench.leader("/usr/bin/python3", "-c", script).verified().stdout == "x" * 4096 * 50


@pytest.mark.parametrize("diversity", ["code", "full"])
@pytest.mark.parametrize(
    ("guest", "causes", "times"),
    [
        ("plain_memory", ["mmap", "mprotect", "madvise"], 900),
        ("guarded_sections", ["rt_sigprocmask", "rt_sigaction", "setitimer"], 3000),
        ("timed_steps", ["rdtsc"], 10000),
    ],
)
def test_local_work_does_not_stop(
    bench: Bench, diversity: str, guest: str, causes: list[str], times: int
) -> None:
    def stops(*flags: str) -> list[int]:
        run = bench.leader(*flags, "--diversity", diversity, GUESTS[guest]).verified()
        counts = {stop["cause"]: stop["count"] for stop in run.report["stops"]}
        return [counts[cause] for cause in causes]

    assert max(stops()) < times / 2
    assert min(stops("--policy=lockstep")) >= times


@pytest.mark.parametrize("argument", ["clock", "place"])
def test_arguments_of_a_fast_clock_are_compared(bench: Bench, argument: str) -> None:
    run = bench.leader(PROBES / "other_clock", argument)
    divergence = run.diverged()
    assert (divergence["syscall"], divergence["kind"]) == ("clock_gettime", "argument")
    assert run.stdout == ""


@pytest.mark.parametrize("diversity", ["code", "full"])
def test_loader_stops_less_in_later_processes(bench: Bench, diversity: str) -> None:
    def stops(processes: int) -> list[int]:
        run = bench.leader("--diversity", diversity, "sh", "-c", "/bin/true; " * processes + ":")
        counts = {stop["cause"]: stop["count"] for stop in run.verified().report["stops"]}
        return [counts[cause] for cause in ("cpuid", "openat")]

    assert stops(5) == stops(1)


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


@pytest.mark.parametrize(
    "way",
    ["plain", "generated-before", "generated", "mapped", "data", "dropped", "fork", "exec"],
)
def test_rdtsc_is_replicated_while_clocks_are_fast(bench: Bench, way: str) -> None:
    assert bench.leader(PROBES / "busy_clock", way).verified().stdout.endswith("\nok\n")


@pytest.mark.parametrize(("policy", "least", "most"), [("socket-rw", 0, 0), ("base", 5, 100)])
def test_loader_waits_only_under_a_strict_policy(
    bench: Bench, policy: str, least: int, most: int
) -> None:
    stops = bench.leader(f"--policy={policy}", "true").verified().report["stops"]
    assert least <= sum(stop["waits"] for stop in stops if stop["cause"] == "mmap") <= most


def test_library_that_is_loaded_later_waits(bench: Bench) -> None:
    stops = bench.leader(GUESTS["dlopen"]).verified().report["stops"]
    assert sum(stop["waits"] for stop in stops if stop["cause"] == "mmap") > 0
