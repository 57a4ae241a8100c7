"""All that the benchmark measures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tests.bench import programs
from tests.bench.costs import (
    CPU,
    HOST_MEMORY,
    IDLE_CPU,
    JOIN_TIME,
    LONGEST_WAIT,
    MEDIAN_LATENCY,
    MEMORY,
    MONITOR_CPU,
    RECOVERY_TIME,
    REQUEST_TIME,
    STREAM,
    TAIL_LATENCY,
    TIME,
    Costs,
    Measure,
)
from tests.bench.joining import Join
from tests.bench.programs import Program
from tests.bench.recovery import Restart
from tests.bench.servers import Server, Start, idle_redis, udp_echo
from tests.harness import RUNFILES, Bench


@dataclass(frozen=True)
class Row:
    name: str
    # Is told whether `Start` starts its command under mvx.
    work: Callable[[Bench, Start, bool], Costs]
    shown: Sequence[Measure]
    flags: Sequence[str] = ()
    followers: int = 1
    added_round_trip_ms: float = 0


REDIS = Server("redis", connections=50)
BRIEF_REDIS = replace(REDIS, seconds=1)
NGINX = Server("nginx", connections=10)
LIGHTTPD = Server("lighttpd", connections=10)
STRICTER_POLICIES = ("lockstep", "base", "nonsocket-ro", "nonsocket-rw", "socket-ro")
DIRECT = ("--outputs=direct",)

COST = (CPU, REQUEST_TIME)
LATENCY = (MEDIAN_LATENCY, TAIL_LATENCY)
STEADY_RATE = 10_000


def servers() -> Iterator[Row]:
    for server in (REDIS, NGINX, LIGHTTPD):
        steady = replace(server, rate=STEADY_RATE)
        yield Row(f"{server.name}, steady rate", steady, [CPU, *LATENCY])
        yield Row(f"{server.name}, full load", server, [*COST, MONITOR_CPU, STREAM, MEMORY])
        yield Row(f"{server.name}, full load, direct", server, COST, DIRECT)


def hosts() -> Iterator[Row]:
    for count in (1, 3):
        shown = (CPU, HOST_MEMORY)
        yield Row(f"redis, {count} on other hosts", BRIEF_REDIS, shown, followers=count)
        embedded = [f"--local-followers={count}"]
        yield Row(f"redis, {count} on its host", BRIEF_REDIS, shown, embedded, followers=0)


def traffic() -> Iterator[Row]:
    for name, client_flags in (
        ("a Unix socket", ("-s", "redis.sock")),
        ("a connection per request", ("-k", "0")),
        ("pipelined", ("-P", "16")),
    ):
        yield Row(f"redis, {name}", replace(BRIEF_REDIS, client_flags=client_flags), COST)
    yield Row("a UDP echo server", udp_echo, COST)
    brief = replace(LIGHTTPD, seconds=1)
    yield Row("lighttpd, 100 connections", replace(brief, connections=100), COST)
    yield Row("lighttpd, 2000 pages in turn", replace(brief, pages=2000), COST)
    yield Row("nginx, a connection per request", replace(NGINX, seconds=1, keep_alive=False), COST)


def policies() -> Iterator[Row]:
    for policy in STRICTER_POLICIES:
        yield Row(f"redis, direct, {policy}", BRIEF_REDIS, COST, [*DIRECT, f"--policy={policy}"])


def joins() -> Iterator[Row]:
    for size in (100, 1024):
        yield Row(f"joining redis of {size} MiB", Join(size), [JOIN_TIME, LONGEST_WAIT])


def restarts() -> Iterator[Row]:
    yield Row("restarting an empty redis", Restart(), [RECOVERY_TIME])
    yield Row("restarting it with evidence", Restart(evidence=True), [RECOVERY_TIME])


def distance() -> Iterator[Row]:
    shown = (*COST, MEDIAN_LATENCY)
    for delay in (0.5, 5):
        yield Row(f"redis, held, {delay} ms added", BRIEF_REDIS, shown, added_round_trip_ms=delay)
    yield Row("redis, direct, 5 ms added", BRIEF_REDIS, shown, DIRECT, added_round_trip_ms=5)


def commands() -> Iterator[Row]:
    yield Row("getppid in a loop", Program([RUNFILES / "tests/bench/cheap_calls"]), [TIME])
    for work in ("memory", "signals", "counter"):
        local = Program([RUNFILES / "tests/bench/local_work", work])
        yield Row(f"local work: {work}", local, [TIME])
    for count in (100, 1000):
        yield Row(
            f"{count} threads nap", Program([RUNFILES / "tests/bench/sleepers", count]), [TIME]
        )
    yield Row("xz, against two copies", programs.compression, [TIME])
    locks = Program([RUNFILES / "tests/bench/locks"], native_copies=2)
    name = "four threads with locks, against two copies"
    yield Row(name, locks, [TIME], ["--threads=wall-of-clocks"])
    yield Row("starting true, against python3 -c pass", programs.start_up, [TIME])
    forks = Program(["sh", "-c", "for i in $(seq 100); do /bin/true; done"])
    yield Row("fork and exec", forks, [TIME])


def outputs() -> Iterator[Row]:
    for kind in ("pipe", "Unix socket", "UDP socket", "inherited file", "own file"):
        yield Row(f"lines to one {kind}", programs.Lines(kind), [TIME])


def monitor() -> Iterator[Row]:
    yield Row("idle redis", idle_redis, [IDLE_CPU])
    yield Row("a stopped follower", programs.stalled_follower, [MEMORY], followers=0)


GROUPS = {
    group.__name__: list(group())
    for group in (
        servers,
        hosts,
        traffic,
        policies,
        joins,
        restarts,
        distance,
        commands,
        outputs,
        monitor,
    )
}
