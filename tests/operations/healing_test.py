"""A run outlives its connections, and a follower's daemon can be stopped, signalled and crowded."""

import contextlib
import copy
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator

import pytest

from tests import proc
from tests.harness import FAILED, FOLLOWERS_LOST, Bench, Daemon, Job, eventually
from tests.healing.steering import Control
from tests.operations.port import Port


class Cable:
    """Stands between the leader and a daemon."""

    def __init__(self, bench: Bench, daemon: Daemon) -> None:
        host, port = daemon.address.split(":")
        self._far = (host, int(port))
        self._listener = bench.enter_context(socket.create_server((host, 0)))
        self._ends: list[tuple[socket.socket, socket.socket]] = []
        # While this is clear, new connections lead nowhere.
        self.plugged = threading.Event()
        self.plugged.set()
        self.turned_away = 0
        # A connection is cut when the leader has sent this many bytes.
        self.quota = 1 << 60
        # While this is set, what the follower sends is lost.
        self.deaf = False
        # Seconds for which each piece from the leader is held up.
        self.delay = 0.0
        # The first bytes of the latest connection.
        self.greeting = b""
        daemon.address = f"{host}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def cut(self, tell_follower: bool = True) -> None:
        for near, far in self._ends:
            for end in (near, far) if tell_follower else (near,):
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                if not self.plugged.is_set():
                    self.turned_away += 1
                    near.close()
                    continue
                far = socket.create_connection(self._far)
                self._ends.append((near, far))
                for pair in ((near, far, True), (far, near, False)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source: socket.socket, target: socket.socket, from_leader: bool) -> None:
        copied = 0
        with contextlib.suppress(OSError):
            while piece := source.recv(1 << 16):
                if from_leader and copied == 0:
                    self.greeting = piece
                copied += len(piece)
                if from_leader and copied > self.quota:
                    return self.cut()
                time.sleep(self.delay if from_leader else 0)
                if from_leader or not self.deaf:
                    target.sendall(piece)
            if not from_leader:
                target.shutdown(socket.SHUT_RDWR)


def echoing(bench: Bench, *flags: str, followers: list[Daemon]) -> Job:
    run = bench.leader(*flags, "cat", followers=followers)
    say(run, "started")
    return run


def say(run: Job, word: str) -> None:
    run.feed(word + "\n")
    run.until_printed(word)


def states(run: Job) -> list[str]:
    return [follower["state"] for follower in run.report["followers"]]


@pytest.mark.parametrize("tell_follower", [True, False])
def test_only_follower_resumes_after_each_cut(bench: Bench, tell_follower: bool) -> None:
    daemon, port = bench.follower(), Port()
    cable = Cable(bench, daemon)
    run = echoing(bench, port.flag, "--follower-timeout=1m", followers=[daemon])
    for number in range(12):
        cable.cut(tell_follower)
        say(run, f"word {number}")
    counter = f'mvx_follower_resumes_total{{follower="{daemon.address}"}}'
    eventually("the metric", lambda: port.samples()[counter] == 12)
    assert run.verified().report["followers"][0]["resumes"] == 12
    assert run.stdout == "started\n" + "".join(f"word {number}\n" for number in range(12))
    assert daemon.stderr.count("started") == 1


def test_joiner_resumes_after_a_cut_at_the_moment_that_it_counts(bench: Bench) -> None:
    source, joiner, control = bench.follower(), bench.follower(), Control(bench)
    cable = Cable(bench, joiner)
    # Batches are always on their way, and the pauses let the joiner gain.
    script = "echo started; until [ -e stop ]; do read -t 0.002; done; true"
    run = bench.leader(control.flag, "bash", "-c", script, followers=[source])
    run.until_printed("started")
    cable.delay = 0.005
    control.command("follower", "add", joiner.address)
    run.until("the join", lambda: "has joined" in run.stderr)
    cable.cut()
    run.until("the resumption", lambda: "resumed" in run.stderr)
    (bench.work / "stop").touch()
    assert run.verified().report["followers"][1]["losses"] == 0


def test_no_batch_or_file_is_lost_or_repeated(bench: Bench) -> None:
    daemon = bench.follower()
    Cable(bench, daemon).quota = 6 << 20
    script = "head -c 30000000 /dev/urandom | tee data | sha256sum; sha256sum <data"
    run = bench.leader("--follower-timeout=1m", "sh", "-c", script, followers=[daemon]).verified()
    first, second = run.stdout.splitlines()
    assert first == second
    assert run.report["followers"][0]["resumes"] >= 5


@pytest.mark.parametrize("noticed", [True, False])
def test_corruption_during_a_cut_is_caught_after_it(bench: Bench, noticed: bool) -> None:
    daemon = bench.follower()
    cable = Cable(bench, daemon)
    script = "secret=balance-100; echo started; read go; echo $secret"
    flags = ["--follower-timeout=1m", "--min-followers=0"]
    run = bench.leader(*flags, "sh", "-c", script, followers=[daemon])
    run.until_printed("started")
    (variant,) = run.variants()
    while address := proc.find(variant, b"balance-100"):
        proc.poke(variant, address, b"balance-999")
    cable.plugged.clear()
    cable.deaf = True
    if noticed:
        cable.cut()
    run.feed("\n")
    if not noticed:
        eventually("the follower to find it", lambda: "diverged" in daemon.stderr)
        cable.cut()
    cable.deaf = False
    cable.plugged.set()
    assert run.diverged()["syscall"] == "write"
    assert run.stdout == "started\n"


def test_follower_that_stays_out_of_reach_is_lost(bench: Bench) -> None:
    daemon = bench.follower()
    cable = Cable(bench, daemon)
    run = echoing(bench, "--follower-timeout=3s", followers=[daemon])
    cable.plugged.clear()
    cable.cut()
    assert "could not be reached again within 3s" in run.ends(FOLLOWERS_LOST).stderr
    eventually("the run to end there too", lambda: "failed" in daemon.stderr)


@pytest.mark.parametrize(("victim", "cause"), [("run", "no longer has"), ("daemon", "refused")])
def test_dead_follower_is_lost_without_a_wait(bench: Bench, victim: str, cause: str) -> None:
    daemon = bench.follower()
    run = echoing(bench, "--follower-timeout=1h", followers=[daemon])
    os.kill(proc.tracer(daemon.variants()[0]) if victim == "run" else daemon.pid, signal.SIGKILL)
    # The end of its input would end the program, perhaps before the follower has died.
    eventually("the loss", lambda: cause in run.stderr)
    run.ends(FOLLOWERS_LOST)


def test_line_that_is_always_cut_at_one_batch_is_given_up(bench: Bench) -> None:
    daemon = bench.follower()
    cable = Cable(bench, daemon)
    script = "echo started; read go; exec dd if=/dev/urandom of=/dev/null bs=1M count=1"
    run = bench.leader("--follower-timeout=1h", "sh", "-c", script, followers=[daemon])
    run.until_printed("started")
    cable.quota = 500_000
    assert "before it could verify anything" in run.ends(FOLLOWERS_LOST).stderr


def test_stopped_daemon_leaves_the_runs_that_can_spare_it(bench: Bench) -> None:
    daemons = [bench.follower(), bench.follower()]
    run = echoing(bench, "--min-followers=1", followers=daemons)
    daemons[0].signal(signal.SIGTERM)
    daemons[0].ends()
    run.until("the loss", lambda: "its daemon is shutting down" in run.stderr)

    daemons[1].signal(signal.SIGTERM)
    run.until("the warning", lambda: f"{daemons[1].address} is shutting down" in run.stderr)
    daemons[1].until("its own warning", lambda: "--min-followers" in daemons[1].stderr)
    say(run, "still checked")
    assert states(run.ends()) == ["lost", "verified"]
    daemons[1].ends()


def test_stopped_daemon_stays_while_the_other_is_cut_off(bench: Bench) -> None:
    daemons = [bench.follower(), bench.follower()]
    cable = Cable(bench, daemons[0])
    run = echoing(bench, "--min-followers=1", "--follower-timeout=1m", followers=daemons)
    cable.plugged.clear()
    cable.cut()
    eventually("the leader to dial", lambda: cable.turned_away)
    daemons[1].signal(signal.SIGTERM)
    run.until("the warning", lambda: f"{daemons[1].address} is shutting down" in run.stderr)
    cable.plugged.set()
    daemons[1].ends()
    assert states(run.ends()) == ["verified", "lost"]


def test_run_whose_leader_is_gone_makes_room(bench: Bench) -> None:
    daemon = bench.follower(via=("sh", "-c", 'exec "$@" --max-runs=1', "sh"))
    echoing(bench, "--follower-timeout=1m", followers=[daemon]).kill()
    daemon.until("the cut", lambda: "was cut off" in daemon.stderr)
    echoing(bench, followers=[daemon]).verified()
    assert "makes room" in daemon.stderr


def test_silent_host_holds_up_no_start(bench: Bench) -> None:
    silent = bench.enter_context(socket.create_server(("127.0.0.1", 0)))
    daemons = [bench.follower(), bench.follower()]
    daemons[0].address = f"127.0.0.1:{silent.getsockname()[1]}"
    run = echoing(bench, "--follower-timeout=1h", "--min-followers=1", followers=daemons).ends()
    assert "did not answer in time" in run.stderr
    assert states(run) == ["lost", "verified"]


def test_run_starts_with_the_minimum(bench: Bench) -> None:
    daemons = [bench.follower(), bench.follower()]
    daemons[0].kill()
    run = echoing(bench, "--min-followers=1", followers=daemons).ends()
    assert f"cannot use follower {daemons[0].address}" in run.stderr
    assert states(run) == ["lost", "verified"]
    bench.leader("true", followers=daemons).ends(FAILED)
    bench.leader("--min-followers=0", "true", followers=daemons[:1]).ends(FAILED)


def test_name_and_loss_show_on_every_host(bench: Bench) -> None:
    daemons, port = [bench.follower(), bench.follower()], Port()
    run = echoing(bench, port.flag, "--name=shop 1", "--min-followers=1", followers=daemons)
    assert port.value("mvx_run_info", name="shop 1") == 1
    assert "started: shop 1\n" in daemons[1].stderr
    daemons[0].signal(signal.SIGTERM)
    eventually("the reason", lambda: "daemon is shutting down" in port.get("/")[1])
    assert port.value("mvx_follower_lost_timestamp_seconds", follower=daemons[0].address) > 0
    report = run.ends().report
    assert run.stderr.startswith("mvx-leader (shop 1): lost follower")
    assert (report["name"], report["command"]) == ("shop 1", ["cat"])
    assert report["host"] == socket.gethostname()
    assert report["started"] <= report["followers"][0]["lost_at"] <= report["ended"]
    assert report["followers"][0]["reason"] == "its daemon is shutting down"
    assert bench.leader("/bin/true").ends().report["name"] == "true"
    assert "--name" in bench.leader("--name=a\nb", "true").ends(FAILED).stderr


def test_hangup_ends_no_run(bench: Bench) -> None:
    daemon = bench.follower()
    run = echoing(bench, followers=[daemon])
    for pid in (daemon.pid, proc.tracer(daemon.variants()[0])):
        os.kill(pid, signal.SIGHUP)
    daemon.until("its answer", lambda: "SIGHUP" in daemon.stderr)
    say(run, "still checked")
    run.verified()


@contextlib.contextmanager
def strangers(daemon: Daemon, count: int, greeting: bytes) -> Iterator[None]:
    host, port = daemon.address.split(":")
    with contextlib.ExitStack() as crowd:
        for _ in range(count):
            crowd.enter_context(socket.create_connection((host, int(port)))).sendall(greeting)
        yield


@pytest.mark.parametrize("greeting", [b"", b"\x16\x03\x01\x02\x00unfinished"])
def test_idle_connections_cost_no_process_and_keep_no_leader_out(
    bench: Bench, greeting: bytes
) -> None:
    daemon = bench.follower()
    with strangers(daemon, 700, greeting):
        run = echoing(bench, followers=[daemon])
        # The run, its variant and a spare.
        assert len(proc.descendants(daemon.pid)) <= 3
        run.verified()


def test_crowd_that_stalls_its_handshakes_keeps_no_leader_out(bench: Bench) -> None:
    daemon = bench.follower()
    with strangers(daemon, 450, b"\x16\x03\x01\x00\x01\x01"):
        echoing(bench, followers=[daemon]).verified()


def test_strangers_who_name_the_run_prevent_no_resume(bench: Bench) -> None:
    daemon = bench.follower()
    direct = copy.copy(daemon)
    cable = Cable(bench, daemon)
    run = echoing(bench, "--follower-timeout=20s", followers=[daemon])
    cable.cut()
    say(run, "once")
    with strangers(direct, 40, cable.greeting):
        cable.cut()
        say(run, "twice")
    run.verified()
