"""When a peer is absent, foreign or dies, the run ends cleanly and nothing runs unchecked."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests import proc
from tests.harness import FAILED, FOLLOWERS_LOST, Bench, Daemon, Job, eventually

PROGRAM = ("sh", "-c", "echo ready; read -r line; mkdir acted")


def waiting_run(bench: Bench, *flags: str, followers: list[Daemon]) -> Job:
    run = bench.leader(*flags, *PROGRAM, followers=followers)
    run.until_printed("ready")
    return run


def assert_all_end(pids: list[int]) -> None:
    eventually(f"the end of {pids}", lambda: all(map(proc.has_ended, pids)))


def assert_never_starts(bench: Bench, daemon: Daemon, credentials: Path | None = None) -> None:
    run = bench.leader(*PROGRAM, followers=[daemon], credentials=credentials).ends(FAILED)
    assert daemon.address in run.stderr
    assert (run.stdout, run.report["outcome"]) == ("", "failed")


def foreign(bench: Bench, holder: str) -> Path:
    """Credentials from another authority, whose holder is willing to trust ours."""
    folder = bench.credentials(holder, authority="abroad")
    shutil.copy(bench.credentials("leader") / "ca.pem", folder)
    return folder


def test_unreachable_follower(bench: Bench) -> None:
    daemon = bench.follower()
    daemon.kill()
    assert_never_starts(bench, daemon)


def test_foreign_follower(bench: Bench) -> None:
    assert_never_starts(bench, bench.follower(credentials=foreign(bench, "127.0.0.1")))


def test_foreign_leader(bench: Bench) -> None:
    daemon = bench.follower()
    assert_never_starts(bench, daemon, foreign(bench, "leader"))
    bench.leader("true", followers=[daemon]).verified()


def test_followers_certificate_cannot_lead(bench: Bench) -> None:
    credentials = bench.credentials("127.0.0.1")
    run = bench.leader(*PROGRAM, followers=[bench.follower()], credentials=credentials).ends(FAILED)
    assert "not a leader's" in run.stderr
    assert (run.stdout, run.report["outcome"]) == ("", "failed")


def test_vanishing_follower_halts_the_run(bench: Bench, policy: str) -> None:
    staying, leaving = bench.follower(), bench.follower()
    run = waiting_run(bench, "--policy", policy, followers=[staying, leaving])
    variants = run.variants() + staying.variants()
    leaving.kill()
    report = run.ends(FOLLOWERS_LOST).report
    assert report["outcome"] == "followers_lost"
    assert [each["state"] for each in report["followers"]] == ["stopped", "lost"]
    assert leaving.address in run.stderr
    assert not (bench.work / "acted").exists()
    assert_all_end(variants)


def test_silent_follower_is_lost(bench: Bench) -> None:
    daemon = bench.follower()
    run = waiting_run(bench, "--follower-timeout=2s", followers=[daemon])
    for pid in [daemon.pid, *proc.descendants(daemon.pid)]:
        os.kill(pid, signal.SIGSTOP)
    assert run.ends(FOLLOWERS_LOST).report["followers"][0]["state"] == "lost"
    assert not (bench.work / "acted").exists()


def test_follower_whose_variant_is_killed_is_lost_and_not_diverged(bench: Bench) -> None:
    daemon = bench.follower()
    run = waiting_run(bench, followers=[daemon])
    for pid in daemon.variants():
        os.kill(pid, signal.SIGKILL)
    assert run.ends(FOLLOWERS_LOST).report["followers"][0]["state"] == "lost"
    bench.leader("true", followers=[daemon]).verified()


def test_other_signals_to_a_followers_variant_are_dropped(bench: Bench) -> None:
    daemon = bench.follower()
    run = waiting_run(bench, followers=[daemon])
    for pid in daemon.variants():
        os.kill(pid, signal.SIGTERM)
    run.verified()
    assert (bench.work / "acted").exists()


def test_such_signals_do_not_disturb_a_follower_that_forks(bench: Bench) -> None:
    daemon = bench.follower()
    script = "for i in $(seq 40); do (true); done; echo done"
    run = bench.leader("sh", "-c", script, followers=[daemon])

    def pester() -> bool:
        for pid in filter(proc.tracer, proc.descendants(daemon.pid)):
            with contextlib.suppress(ProcessLookupError):
                for _ in range(500):
                    os.kill(pid, signal.SIGUSR1)
        return "done" in run.stdout

    run.until("the last child", pester)
    run.verified()


@pytest.mark.parametrize("remote", [False, True], ids=["embedded", "remote"])
def test_everything_dies_with_the_leaders_monitor(bench: Bench, remote: bool) -> None:
    daemons = [bench.follower()] if remote else []
    run = waiting_run(bench, followers=daemons)
    pids = proc.descendants(run.pid) + [pid for daemon in daemons for pid in daemon.variants()]
    run.signal(signal.SIGKILL)
    assert_all_end(pids)
    assert not (bench.work / "acted").exists()


def test_variant_dies_with_the_followers_monitor(bench: Bench) -> None:
    daemon = bench.follower()
    run = waiting_run(bench, followers=[daemon])
    variants = daemon.variants()
    os.kill(proc.tracer(variants[0]), signal.SIGKILL)
    assert_all_end(variants)
    run.ends(FOLLOWERS_LOST)
    bench.leader("true", followers=[daemon]).verified()
