"""Whole runs between two guests, on Linux 6.1 and a CPU that cannot fault on cpuid."""

import json
import socket
import subprocess
from collections.abc import Iterator
from typing import Any

import pytest

from tests.rdma.guest import PATIENCE, Guest, Image, Job, Word

DIVERGED = 121
FOLLOWERS_LOST = 122
FAILED = 125

HOME, AWAY = "192.0.2.1", "192.0.2.2"
PROGRAMS = [
    "follower/mvx-follower",
    "leader/mvx-leader",
    "ops/mvxctl",
    "tests/bench/two_hosts",
    "tests/proc.py",
    "tests/rdma/corrupt.py",
]


def start_daemon(guest: Guest, *via: Word) -> Job:
    daemon = guest.start(*via, "mvx-follower", "--credentials", f"/opt/certs/{guest.address}")
    daemon.until_printed("listening on")
    return daemon


class Cluster:
    """A leader's host, and another with a follower daemon."""

    def __init__(self, home: Guest, away: Guest) -> None:
        self.home = home
        self.away = away
        self.daemon = start_daemon(away)

    def lead(self, *arguments: Word, via: tuple[Word, ...] = ()) -> Job:
        flags = ["--credentials=/opt/certs/leader", f"--followers={AWAY}", "--report=report.json"]
        flags += [f"--follower-timeout={PATIENCE}s"]
        return self.home.start(*via, "mvx-leader", *flags, *arguments)

    def redis(self, *flags: str) -> Job:
        run = self.lead("--transport=rdma", *flags, "redis-server", "--bind", "127.0.0.1")
        run.until_printed("Ready to accept connections")
        return run

    def ask(self, *command: Word) -> str:
        return self.home.run("redis-cli", "--raw", *command).strip()

    def report(self) -> Any:
        return json.loads(self.home.run("cat", "report.json"))

    def followers(self) -> list[tuple[str, str]]:
        return [(each["transport"], each["state"]) for each in self.report()["followers"]]


@pytest.fixture(scope="module")
def booted(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    image = Image(tmp_path_factory.mktemp("image"), PROGRAMS)
    certs = ["ops/mvxctl", "certs", "--dir", str(image.opt / "certs"), HOME, AWAY]
    subprocess.run(certs, check=True)
    near, far = socket.socketpair()
    with near, far, Guest(image, HOME, near) as home, Guest(image, AWAY, far) as away:
        assert home.run("uname", "-r").startswith("6.1.")
        assert "cpuid_fault" not in home.run("cat", "/proc/cpuinfo")
        yield Cluster(home, away)


@pytest.fixture
def cluster(booted: Cluster) -> Iterator[Cluster]:
    """Booting is slow, so the tests share the guests."""
    yield booted
    booted.home.kill_jobs()


def test_redis_serves_saves_and_shuts_down(cluster: Cluster) -> None:
    run = cluster.redis()
    cluster.home.run("redis-benchmark", "-q", "-t", "incr,get", "-c", 4, "-n", 200)
    assert cluster.ask("get", "counter:__rand_int__") == "200"
    cluster.ask("bgsave")
    run.until_printed("Background saving terminated with success")
    cluster.ask("shutdown")
    run.ends()
    report = cluster.report()
    assert cluster.followers() == [("rdma", "verified")]
    assert report["followers"][0]["events_verified"] == report["events"] > 0


def test_corrupted_follower_is_caught(cluster: Cluster) -> None:
    run = cluster.redis()
    # Its reply is held until the follower has come as far, and so has stored the value.
    cluster.ask("set", "key", "balance:0000100")
    corrupt = ["python3", "-BS", "/opt/corrupt.py", str(cluster.daemon.pid)]
    cluster.away.run(*corrupt, "balance:0000100", "balance:9999999")
    assert "balance" not in cluster.home.run("redis-cli", "get", "key", status=1)
    run.ends(DIVERGED)
    assert cluster.report()["divergence"]["syscall"] == "write"
    assert cluster.followers() == [("rdma", "diverged")]


def test_joiner_and_source_are_reached_over_rdma(cluster: Cluster) -> None:
    run = cluster.redis("--control=control")
    cluster.ask("set", "key", "kept")
    for order in ("add local-1", f"remove {AWAY}", f"add {AWAY}", "remove local-1"):
        cluster.home.run("mvxctl", "follower", *order.split(), "--control=control")
    assert cluster.ask("get", "key") == "kept"
    cluster.ask("shutdown", "nosave")
    run.ends()
    assert cluster.followers() == [("rdma", "verified"), ("local", "removed")]


def test_follower_that_cannot_lock_memory_gets_grpc_or_names_the_limit(cluster: Cluster) -> None:
    limited = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"]
    start_daemon(cluster.home, *limited)
    both = f"--followers={AWAY},{HOME}"
    cluster.lead(both, "true").ends()
    assert cluster.followers() == [("rdma", "verified"), ("grpc", "verified")]

    run = cluster.lead(both, "--transport=rdma", "true")
    run.ends(FAILED)
    assert f"{HOME}:7410: on the follower" in run.output
    assert "RLIMIT_MEMLOCK" in run.output


def test_demanding_rdma_without_a_device_starts_nothing(cluster: Cluster) -> None:
    hide = ("unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/class && exec "$@"', "sh")
    run = cluster.lead("--transport=rdma", "touch", "started", via=hide)
    run.ends(FAILED)
    assert "no RDMA device" in run.output
    cluster.home.run("test", "!", "-e", "started")


def test_benchmark(cluster: Cluster) -> None:
    address = f"{AWAY}:7411"
    echo = cluster.away.start("two_hosts", f"--credentials=/opt/certs/{AWAY}", "--listen", address)
    echo.until_printed("listening on")
    flags = ["--credentials=/opt/certs/leader", "--transport=rdma", "--count=10"]
    table = cluster.home.run("two_hosts", *flags, "--follower", address).splitlines()
    assert table[0] == "transport: rdma"
    assert [row.split()[0] for row in table[2:]] == ["100", "4096", "65536"]
    echo.ends()


def test_cut_link_halts_the_run(cluster: Cluster) -> None:
    run = cluster.redis("--follower-timeout=15s")
    assert cluster.ask("ping") == "PONG"
    cluster.away.run("ip", "link", "set", "eth0", "down")
    try:
        run.ends(FOLLOWERS_LOST)
    finally:
        cluster.away.run("ip", "link", "set", "eth0", "up")
    assert cluster.followers() == [("rdma", "lost")]
