"""A follower's variant has nothing of its host, and can do nothing but disagree."""

import os
import select
import signal
import socket
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import proc
from tests.harness import PATIENCE, PROBES, Bench, Daemon, Job, eventually

TURNCOAT = PROBES / "turncoat"
ROLE = b"role 1: loyal"


class Scene(NamedTuple):
    """A run that waits for a line, and the follower's variant in it."""

    run: Job
    daemon: Daemon
    variant: int
    role_address: int


def stage(bench: Bench, act: str, target: str | int | Path, *flags: str) -> Scene:
    daemon = bench.follower()
    run = bench.leader(*flags, TURNCOAT, act, target, followers=[daemon])
    run.until_printed("ready")
    return Scene(run, daemon, *daemon.locate(ROLE))


@pytest.fixture
def scene(bench: Bench) -> Scene:
    return stage(bench, "open", "unused")


def test_no_files(scene: Scene) -> None:
    root = Path(f"/proc/{scene.variant}/root")
    assert list(root.iterdir()) == []
    assert Path(f"/proc/{scene.variant}/cwd").samefile(root)


def test_no_network(scene: Scene) -> None:
    assert not Path(f"/proc/{scene.variant}/ns/net").samefile("/proc/self/ns/net")
    routes = Path(f"/proc/{scene.variant}/net/route").read_text().splitlines()[1:]
    assert routes == []


def test_no_privileges(scene: Scene) -> None:
    status = proc.status(scene.variant)
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0


def test_no_descriptor_of_the_host(scene: Scene) -> None:
    held = proc.descriptors(scene.variant)
    assert not any(link.is_dir() for link in held)
    outside = {
        name
        for pid in [scene.daemon.pid, *scene.run.variants()]
        for name in proc.descriptors(pid).values()
    }
    # Unrelated objects of these kinds have the same name.
    nameless = (os.devnull, "/memfd:", "anon_inode:")
    assert not [name for name in held.values() if name in outside and not name.startswith(nameless)]


def test_loyal_variant_is_verified(scene: Scene) -> None:
    scene.run.feed("\n")
    assert scene.run.verified().stdout == "ready\nok\n"


def corrupt(run: Job, variant: int, role_address: int) -> None:
    proc.poke(variant, role_address, b"role 1: rogue")
    run.feed("\n")


def turn_natively(bench: Bench, act: str, target: str | int | Path) -> None:
    """Shows that the act takes effect where nothing stops it."""
    job = bench.start(TURNCOAT, act, target)
    job.until_printed("ready")
    corrupt(job, job.pid, job.until("its role", lambda: proc.find(job.pid, ROLE)))
    job.ends()


def turn_follower(bench: Bench, policy: str, act: str, target: str | int | Path) -> None:
    run, daemon, variant, role_address = stage(bench, act, target, "--policy", policy)
    corrupt(run, variant, role_address)
    divergence = run.diverged()
    assert (divergence["follower"], divergence["kind"]) == (daemon.address, "call")
    eventually("the variant's end", lambda: proc.has_ended(variant))
    bench.leader("true", followers=[daemon]).verified()


def test_corrupted_variant_cannot_create_a_file(bench: Bench, policy: str) -> None:
    path = bench.work / "planted"
    turn_follower(bench, policy, "open", path)
    assert not path.exists()
    turn_natively(bench, "open", path)
    assert path.exists()


def test_corrupted_variant_cannot_connect(bench: Bench, policy: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        turn_follower(bench, policy, "connect", port)
        assert not select.select([listener], [], [], 0)[0]
        turn_natively(bench, "connect", port)
        assert select.select([listener], [], [], PATIENCE)[0]


def test_corrupted_variant_cannot_kill(bench: Bench, policy: str) -> None:
    bystander = bench.start("cat")
    turn_follower(bench, policy, "kill", bystander.pid)
    bystander.feed("alive\n")
    bystander.until_printed("alive")
    turn_natively(bench, "kill", bystander.pid)
    bystander.ends(-signal.SIGKILL)
