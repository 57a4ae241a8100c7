"""Nothing leaves a run unverified, whatever a variant does with the state of its agent."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Callable

import pytest

from tests import proc
from tests.harness import DIVERGED, FAILED, RUNFILES, Bench, Job, Word, eventually

INTRUDER = RUNFILES / "tests/fuzz/intruder"
KINDS = ["tcp", "udp", "unix", "datagram", "pipe", "terminal", "file"]
WORDS = int(subprocess.check_output([INTRUDER, "words", *map(str, range(len(KINDS)))]))
# The hints of a private file and of /dev/null, and of anything else but an output.
VALUES = [0, 1, 0x205, 0xFFFF_FFFF]


class Outside:
    """One descriptor of each kind that leads out of a run, and its other end."""

    def __init__(self, bench: Bench, kinds: list[str]) -> None:
        self._bench = bench
        self._ends = {kind: self._open(kind) for kind in kinds}
        for ends in self._ends.values():
            for end in ends:
                os.set_blocking(end, False)
                bench.callback(os.close, end)

    def _open(self, kind: str) -> tuple[int, int]:
        if kind == "pipe":
            return os.pipe()
        if kind == "terminal":
            return os.openpty()
        if kind == "file":
            path = self._bench.new_folder() / "file"
            return os.open(path, os.O_RDONLY | os.O_CREAT), os.open(path, os.O_WRONLY)
        if kind == "tcp":
            with socket.create_server(("127.0.0.1", 0)) as listener:
                given = socket.create_connection(listener.getsockname())
                return listener.accept()[0].detach(), given.detach()
        if kind == "udp":
            own, given = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
            own.bind(("127.0.0.1", 0))
            given.connect(own.getsockname())
        else:
            style = socket.SOCK_STREAM if kind == "unix" else socket.SOCK_DGRAM
            own, given = socket.socketpair(type=style)
        return own.detach(), given.detach()

    def intrude(self, *arguments: Word, flags: tuple[str, ...] = ()) -> Job:
        given = [ends[1] for ends in self._ends.values()]
        run = self._bench.leader(*flags, INTRUDER, *arguments, *given, pass_fds=given)
        eventually("the run to end", lambda: proc.has_ended(run.pid))
        (self._bench.work / "started").rmdir()
        return run.ends(run.report["exit_status"])

    def reached(self) -> list[str]:
        """The kinds at whose other end the secret has arrived."""

        def drain(end: int) -> bytes:
            pieces = []
            with contextlib.suppress(BlockingIOError, ConnectionResetError):
                while piece := os.read(end, 1 << 16):
                    pieces.append(piece)
            return b"".join(pieces)

        return [kind for kind, ends in self._ends.items() if b"secret" in drain(ends[0])]


@pytest.fixture
def outside(bench: Bench) -> Callable[..., Outside]:
    return lambda kinds=KINDS: Outside(bench, kinds)


STREAMS = KINDS[:-1]


@pytest.mark.parametrize("word", range(WORDS))
def test_no_stray_store_lets_an_address_out(outside: Callable[..., Outside], word: int) -> None:
    for value in VALUES[word % 2 :: 2] if word < WORDS - 5 * len(KINDS) else VALUES:
        files = outside()
        assert files.intrude("store", word, value).report["exit_status"] in (DIVERGED, FAILED)
        assert files.reached() == []


def test_that_address_leaves_under_direct_outputs(outside: Callable[..., Outside]) -> None:
    files = outside()
    files.intrude("store", WORDS - 2, 0, flags=("--outputs=direct",)).diverged()
    assert files.reached()


def test_no_call_that_the_filter_passes_reaches_a_stream(outside: Callable[..., Outside]) -> None:
    files = outside(STREAMS)
    files.intrude("calls", "").verified()
    assert files.reached() == []


def test_those_calls_reach_all_under_direct_outputs(outside: Callable[..., Outside]) -> None:
    files = outside(STREAMS)
    files.intrude("calls", "", flags=("--outputs=direct",)).verified()
    assert files.reached() == STREAMS


@pytest.mark.parametrize(
    "name",
    "write writev pwritev2 sendto sendmsg sendmmsg sendfile splice tee copy_file_range".split(),
)
def test_filter_stops_every_other_send(outside: Callable[..., Outside], name: str) -> None:
    files = outside()
    assert "from inside the agent" in files.intrude("calls", name).ends(FAILED).stderr
    assert files.reached() == []


def test_followers_variant_cannot_just_claim_to_agree(outside: Callable[..., Outside]) -> None:
    files = outside()
    assert "without comparing" in files.intrude("agree").diverged()["variant"]["call"]
    assert files.reached() == []
