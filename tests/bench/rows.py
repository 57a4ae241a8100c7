"""All that the benchmark measures, with the project's goals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tests.bench import programs
from tests.bench.costs import (
    CPU,
    IDLE_CPU,
    JOIN_TIME,
    LONGEST_WAIT,
    MEDIAN_LATENCY,
    MEMORY,
    MONITOR_CPU,
    RECOVERY_TIME,
    REQUEST_TIME,
    STREAM,
    SWITCHES,
    TAIL_LATENCY,
    TIME,
    Costs,
    Measure,
)
from tests.bench.joining import Join
from tests.bench.programs import Program
from tests.bench.recovery import Restart
from tests.bench.servers import Server, Start, idle_redis
from tests.harness import RUNFILES, Bench

# The measures to show, each with its goal if it has one.
Goals = Mapping[Measure, float | None]


@dataclass(frozen=True)
class Row:
    name: str
    # Is told whether `Start` starts its command under mvx.
    work: Callable[[Bench, Start, bool], Costs]
    goals: Goals
    flags: Sequence[str] = ()
    followers: int = 1
    added_round_trip_ms: float = 0


REDIS = Server("redis", connections=50)
BRIEF_REDIS = replace(REDIS, seconds=1)
NGINX = Server("nginx", connections=10)
LIGHTTPD = Server("lighttpd", connections=10)
STRICTER_POLICIES = ("lockstep", "base", "nonsocket-ro", "nonsocket-rw", "socket-ro")
DIRECT = ("--outputs=direct",)

COST: Goals = {CPU: None, REQUEST_TIME: None}
LATENCY: Goals = {MEDIAN_LATENCY: None, TAIL_LATENCY: None}
# 64 MiB, and the default --max-lag.
BOUNDED: Goals = {MEMORY: 64 + 16}


def servers() -> Iterator[Row]:
    for server in (REDIS, NGINX, LIGHTTPD):
        for outputs, cpu, elapsed in (("direct", 1.25, 1.4), ("held", 1.5, 1.9)):
            goals = {CPU: cpu, MONITOR_CPU: None, REQUEST_TIME: elapsed, SWITCHES: None}
            goals |= {**LATENCY, STREAM: None, **BOUNDED}
            yield Row(f"{server.name}, {outputs}", server, goals, [f"--outputs={outputs}"])


def traffic() -> Iterator[Row]:
    goals = {**COST, STREAM: None, **BOUNDED}
    yield Row("redis, 1 s", BRIEF_REDIS, goals)
    yield Row("redis, 10 s", replace(REDIS, seconds=10), goals)
    yield Row("redis, 500 connections", replace(BRIEF_REDIS, connections=500), goals)
    yield Row("lighttpd, 100 connections", replace(LIGHTTPD, connections=100), goals)
    yield Row("lighttpd, 2000 pages in turn", replace(LIGHTTPD, pages=2000), goals)
    yield Row("nginx, a connection per request", replace(NGINX, keep_alive=False), goals)


def policies() -> Iterator[Row]:
    for policy in STRICTER_POLICIES:
        yield Row(f"redis, direct, {policy}", BRIEF_REDIS, COST, [*DIRECT, f"--policy={policy}"])


def followers() -> Iterator[Row]:
    for count in range(2, 8):
        goals = {**COST, CPU: 1.45 if count == 3 else None}
        yield Row(f"redis, direct, {count} followers", BRIEF_REDIS, goals, DIRECT, followers=count)


def joins() -> Iterator[Row]:
    for size in (100, 1024):
        yield Row(f"joining redis of {size} MiB", Join(size), {JOIN_TIME: None, LONGEST_WAIT: 50})


def restarts() -> Iterator[Row]:
    yield Row("restarting an empty redis", Restart(), {RECOVERY_TIME: 500})
    yield Row("restarting it with evidence", Restart(evidence=True), {RECOVERY_TIME: None})


def distance() -> Iterator[Row]:
    goals = {**COST, **LATENCY}
    for delay in (0.1, 0.5, 1, 5):
        yield Row(f"redis, held, {delay} ms added", BRIEF_REDIS, goals, added_round_trip_ms=delay)
    yield Row("redis, direct, 5 ms added", BRIEF_REDIS, goals, DIRECT, added_round_trip_ms=5)


def commands() -> Iterator[Row]:
    yield Row("getppid in a loop", Program([RUNFILES / "tests/bench/cheap_calls"]), {TIME: 2.0})
    for work in ("memory", "signals", "counter"):
        local = Program([RUNFILES / "tests/bench/local_work", work])
        yield Row(f"local work: {work}", local, {TIME: None})
    yield Row("xz, against two copies", programs.compression, {TIME: 1.1})
    locks = Program([RUNFILES / "tests/bench/locks"], native_copies=2)
    name = "four threads with locks, against two copies"
    yield Row(name, locks, {TIME: 1.14}, ["--threads=wall-of-clocks"])
    yield Row("starting true, against python3 -c pass", programs.start_up, {TIME: 10})
    forks = Program(["sh", "-c", "for i in $(seq 100); do /bin/true; done"])
    yield Row("fork and exec", forks, {TIME: None})


def outputs() -> Iterator[Row]:
    for kind in ("pipe", "Unix socket", "UDP socket", "inherited file", "own file"):
        yield Row(f"lines to one {kind}", programs.Lines(kind), {TIME: None})


def monitor() -> Iterator[Row]:
    yield Row("idle redis", idle_redis, {IDLE_CPU: 1})
    yield Row("a stopped follower", programs.stalled_follower, BOUNDED, followers=0)


GROUPS = {
    group.__name__: list(group())
    for group in (
        servers,
        traffic,
        policies,
        followers,
        joins,
        restarts,
        distance,
        commands,
        outputs,
        monitor,
    )
}
