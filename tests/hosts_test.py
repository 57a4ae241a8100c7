"""The main job: Redis on one host, checked from two others that have never seen its binary."""

import shutil
import signal
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests import proc
from tests.harness import FOLLOWERS_LOST, Bench, Daemon, Job, Word


class Host:
    """A network namespace of its own, which lasts as long as the test."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        holder = bench.start("unshare", "--net", "sh", "-c", "echo ready; exec cat")
        holder.until_printed("ready")
        self.pid = holder.pid
        self.via: list[Word] = ["nsenter", "--net", "--target", holder.pid]
        self.run("ip", "link", "set", "lo", "up")

    def run(self, *command: Word) -> str:
        return self._bench.run(*self.via, *command)

    def link(self, other: "Host", name: str, subnet: str) -> None:
        self.run("ip", "link", "add", name, "type", "veth", "peer", name, "netns", other.pid)
        for number, host in enumerate([self, other], start=1):
            host.run("ip", "address", "add", f"{subnet}.{number}/24", "dev", name)
            host.run("ip", "link", "set", name, "up")


class Cluster(NamedTuple):
    host: Host
    run: Job
    daemons: list[Daemon]

    def ask(self, *command: Word) -> str:
        return self.host.run("redis-cli", *command).strip()


@pytest.fixture
def start_cluster(bench: Bench) -> Callable[..., Cluster]:
    home = Host(bench)
    shutil.copy(shutil.which("redis-server") or "redis-server", bench.work / "redis")
    hide_work = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        bench.work,
    ]
    daemons = []
    for name, subnet in [("first", "192.0.2"), ("second", "198.51.100")]:
        away = Host(bench)
        home.link(away, name, subnet)
        daemons.append(bench.follower(f"{subnet}.2", via=[*away.via, *hide_work]))

    def start(*flags: str) -> Cluster:
        redis = ["./redis", "--bind", "127.0.0.1", "--appendonly", "yes", "--save", "3600 1"]
        run = bench.leader(*flags, *redis, followers=daemons, via=home.via)
        run.until_printed("Ready to accept connections")
        return Cluster(home, run, daemons)

    return start


def test_redis_serves_saves_and_shuts_down(
    bench: Bench, start_cluster: Callable[..., Cluster], policy: str
) -> None:
    cluster = start_cluster("--policy", policy)
    requests = 300 if policy == "lockstep" else 10000
    cluster.host.run("redis-benchmark", "-q", "-t", "incr,lpush,get", "-c", 10, "-n", requests)
    assert cluster.ask("get", "counter:__rand_int__") == str(requests)
    assert cluster.ask("eval", "return redis.call('llen', KEYS[1])", 1, "mylist") == str(requests)

    cluster.ask("bgsave")
    cluster.run.until_printed("Background saving terminated with success")
    cluster.ask("set", "last", "written-after-the-fork")
    cluster.run.signal(signal.SIGTERM)
    report = cluster.run.verified().report
    assert [each["address"] for each in report["followers"]] == [d.address for d in cluster.daemons]
    assert "keys read" in bench.run("redis-check-rdb", "dump.rdb")
    assert b"written-after-the-fork" in (bench.work / "dump.rdb").read_bytes()


def test_corrupted_value_never_reaches_a_client(
    bench: Bench, start_cluster: Callable[..., Cluster]
) -> None:
    cluster = start_cluster()
    cluster.ask("set", "key", "balance:0000100")
    variant, _ = cluster.run.locate(b"balance:0000100")
    while address := proc.find(variant, b"balance:0000100"):
        proc.poke(variant, address, b"balance:9999999")
    client = bench.start(*cluster.host.via, "redis-cli", "get", "key")
    assert cluster.run.diverged()["syscall"] == "write"
    assert "balance" not in client.ends(1).stdout


def test_cut_link_halts_the_run(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster("--follower-timeout=3s")
    assert cluster.ask("ping") == "PONG"
    cluster.host.run("ip", "link", "set", "second", "down")
    report = cluster.run.ends(FOLLOWERS_LOST).report
    assert [each["state"] for each in report["followers"]] == ["stopped", "lost"]
