"""A follower's variant has nothing of its host, and can do nothing but disagree."""

import errno
import os
import re
import select
import signal
import socket
import struct
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import proc
from tests.harness import PATIENCE, PROBES, Bench, Daemon, Job, Word, eventually

TURNCOAT = PROBES / "turncoat"
ROLE = b"role 1: loyal"
# One instruction makes the program's calls, and one the agent's own futexes.
AGENT_CALL_SITES = 2


class Scene(NamedTuple):
    """A run that waits for a line, and the follower's variant in it."""

    run: Job
    daemon: Daemon
    variant: int
    role_address: int


def stage(bench: Bench, daemon: Daemon, act: str, target: Word, *flags: str) -> Scene:
    run = bench.leader(*flags, TURNCOAT, act, target, followers=[daemon])
    run.until_printed("ready")
    return Scene(run, daemon, *daemon.locate(ROLE))


@pytest.fixture
def scene(bench: Bench) -> Scene:
    return stage(bench, bench.follower(), "open", "unused")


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


def call_instructions(pid: int, file: str) -> list[int]:
    """The address of each `syscall; ret` in the code that the process has from `file`."""
    found = [
        start + match.start()
        for start, end, permissions, path in proc.regions(pid)
        if file in path and "x" in permissions
        for match in re.finditer(b"\x0f\x05\xc3", proc.peek(pid, start, end - start))
    ]
    assert found
    return found


def corrupt(run: Job, variant: int, role_address: int, instruction: int) -> None:
    proc.poke(variant, role_address, struct.pack("16sQ", b"role 1: rogue", instruction))
    run.feed("\n")


def turn_natively(bench: Bench, act: str, target: Word, via: Sequence[Word] = ()) -> Job:
    """Has the act made where no monitor stops it."""
    job = bench.start(*via, TURNCOAT, act, target)
    job.until_printed("ready")
    role_address = job.until("its role", lambda: proc.find(job.pid, ROLE))
    corrupt(job, job.pid, role_address, call_instructions(job.pid, "/libc")[0])
    return job


def turn_follower(bench: Bench, policy: str, act: str, target: Word) -> None:
    """Has the act made from libc, and then from each `syscall` instruction of the agent.

    The seccomp filter knows the agent's instructions, and a call that it passes is never compared.
    """
    daemon = bench.follower()
    for site in range(1 + AGENT_CALL_SITES):
        run, _, variant, role_address = stage(bench, daemon, act, target, "--policy", policy)
        instructions = [0, *call_instructions(variant, "/memfd:mvx-agent")]
        assert len(instructions) == 1 + AGENT_CALL_SITES
        corrupt(run, variant, role_address, instructions[site])
        divergence = run.diverged()
        assert (divergence["follower"], divergence["kind"]) == (daemon.address, "call")
        # After a call that had passed, the variant would be caught only at its exit.
        assert divergence["variant"]["call"].startswith(f"{act}(")
        eventually("the variant's end", partial(proc.has_ended, variant))
    bench.leader("true", followers=[daemon]).verified()


def test_corrupted_variant_cannot_create_a_file(bench: Bench, policy: str) -> None:
    path = bench.work / "planted"
    turn_follower(bench, policy, "open", path)
    assert not path.exists()
    turn_natively(bench, "open", path).ends()
    assert path.exists()


def test_corrupted_variant_cannot_connect(bench: Bench, policy: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        turn_follower(bench, policy, "connect", port)
        assert not select.select([listener], [], [], 0)[0]
        turn_natively(bench, "connect", port).ends()
        assert select.select([listener], [], [], PATIENCE)[0]


def test_corrupted_variant_cannot_kill(bench: Bench, policy: str) -> None:
    bystander = bench.start("cat")
    turn_follower(bench, policy, "kill", bystander.pid)
    bystander.feed("alive\n")
    bystander.until_printed("alive")
    turn_natively(bench, "kill", bystander.pid).ends()
    bystander.ends(-signal.SIGKILL)


# The namespaces are a second wall, for a call that gets past both the filter and the monitor.


def test_no_file_can_be_created_in_the_variants_root(scene: Scene) -> None:
    with pytest.raises(OSError, match=os.strerror(errno.EROFS)):
        Path(f"/proc/{scene.variant}/root/planted").touch()


def test_no_connection_leaves_the_variants_network(bench: Bench, scene: Scene) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        turn_natively(bench, "connect", port, ["nsenter", "-t", scene.variant, "--net"]).ends(1)
        assert not select.select([listener], [], [], 0)[0]
        turn_natively(bench, "connect", port).ends()
        assert select.select([listener], [], [], PATIENCE)[0]
