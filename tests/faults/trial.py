"""Injects one fault into one run, and checks every promise. A broken one is an AssertionError."""

import signal
import time

from tests import proc
from tests.faults.catalogue import Fault, Promise
from tests.faults.files import check_files
from tests.faults.stage import Stage
from tests.harness import eventually

HALTS = (Promise.DIVERGED, Promise.DEAD)


def run_trial(stage: Stage, fault: Fault, follower_timeout: str) -> float | None:
    """Returns the seconds until mvx acted on the fault, unless it was to have no effect."""
    stage.start_victim(fault.relayed, fault.disk_full)
    # Any other fault must be noticed for what it is.
    stage.start_leader(
        "--follower-timeout", follower_timeout if fault.timed else "1h", *fault.flags
    )
    stage.await_writes(stage.dice.randint(3, 12))
    time.sleep(stage.dice.uniform(0, 0.02))
    program = proc.descendants(stage.leader.pid)

    began = time.monotonic()
    fault.inject(stage)
    if fault.promise is Promise.LOST:
        _await_loss(stage, fault)
    elif fault.promise is Promise.RESUMED:
        stage.leader.until("the connection to resume", lambda: "resumed" in stage.leader.stderr)
    elif fault.promise in HALTS:
        eventually("the program to end", lambda: all(map(proc.has_ended, program)))
    detection = time.monotonic() - began

    if fault.promise in HALTS:
        _check_halt(stage, fault.promise)
    else:
        _check_survival(stage, heals=fault.promise in (Promise.LOST, Promise.HEALED))

    eventually("the program to be gone", lambda: all(map(proc.has_ended, program)))
    # A follower that is cut off takes a minute to give its run up.
    for daemon in stage.bystanders + ([] if fault.timed else [stage.victim]):
        eventually(
            "a follower's variants to be gone",
            lambda pid=daemon.pid: not any(map(proc.tracer, proc.descendants(pid))),
        )
    return None if fault.promise in (Promise.UNHARMED, Promise.HEALED) else detection


def _await_loss(stage: Stage, fault: Fault) -> None:
    client = stage.client
    # One write may have been verified already.
    allowed = client.attempts

    def is_lost() -> bool:
        acknowledged = len(client.acknowledged)
        if f"lost follower {stage.victim.address}" in stage.leader.stderr:
            return True
        assert not fault.silent or acknowledged <= allowed, "an unverified reply got out"
        return False

    stage.leader.until("the loss to be noticed", is_lost)


def _check_writes(stage: Stage) -> None:
    stored = stage.client.read().stdout
    for token in stage.client.acknowledged:
        assert token in stored, "an acknowledged write was lost"
        assert stored.count(token) == 1, "a write was repeated"
    for value, what in stage.damage.unverified.items():
        assert value not in stored, f"{what} outlived the restart"


def _check_survival(stage: Stage, heals: bool) -> None:
    stage.await_writes(5)
    if heals:
        stage.restore_packets()
        stage.control.until_all_check(stage.leader)
        stage.await_writes(5)
    stage.client.stop()
    assert len(stage.client.acknowledged) == stage.client.attempts, "a reply was lost"
    _check_writes(stage)
    stage.leader.signal(signal.SIGTERM)
    eventually("the leader to end", lambda: proc.has_ended(stage.leader.pid))
    report = stage.leader.report
    assert report["outcome"] in ("exited", "signaled"), stage.leader.stderr
    states = [follower["state"] for follower in report["followers"]]
    assert set(states) == {"verified"}, f"the followers ended as {states}"
    assert heals or "lost follower" not in stage.leader.stderr, "a follower was lost"
    assert "before it had caught up" not in stage.leader.stderr, stage.leader.stderr


def _check_halt(stage: Stage, promise: Promise) -> None:
    if promise is Promise.DIVERGED:
        check_files(stage.bench.work, stage.damage, stage.leader.diverged())
    else:
        stage.leader.ends(-signal.SIGKILL)
    stage.client.stop()
    if stage.workload.durable:
        native = stage.bench.start(*stage.workload.program)
        native.until("the restarted program", lambda: stage.client.read().returncode == 0)
        _check_writes(stage)
