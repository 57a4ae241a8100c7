"""Every fault, and what mvx promises when it happens."""

import enum
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tests.faults.stage import Stage
from tests.harness import Daemon


class Promise(enum.Enum):
    UNHARMED = "all followers verify"
    RESUMED = "the connection resumes"
    LOST = "it is lost, and rejoins"
    HEALED = "all end up checking"
    DIVERGED = "halts with status 121"
    DEAD = "the program dies too"


@dataclass(frozen=True)
class Fault:
    name: str
    promise: Promise
    inject: Callable[[Stage], object]
    # From then on, the victim verifies nothing.
    silent: bool = False
    relayed: bool = False
    # Only --follower-timeout can reveal it.
    timed: bool = False
    followers: int = 2
    flags: tuple[str, ...] = ()
    disk_full: bool = False


def slow_down(stage: Stage) -> None:
    monitor = stage.victims_monitor()
    for _ in range(10):
        stage.freeze(monitor)
        time.sleep(stage.dice.uniform(0.01, 0.05))
        os.kill(monitor, signal.SIGCONT)
        time.sleep(0.005)


def partition(stage: Stage) -> None:
    stage.drop_packets(to_victim=True)
    stage.drop_packets(to_victim=False)


def during_join(name: str, harm: Callable[[Stage, Daemon], object], **options: Any) -> Fault:
    """`harm` is told the source of the victim's join."""

    def inject(stage: Stage) -> None:
        stage.kill_run(stage.victim)
        source = stage.await_join()
        # Such a join takes about this long.
        time.sleep(stage.dice.uniform(0, 0.1))
        harm(stage, source)

    return Fault(name, Promise.HEALED, inject, followers=3, **options)


def cut_joiner(stage: Stage, _source: Daemon) -> None:
    stage.relay.treatment = stage.relay.cut


def freeze_joiner(stage: Stage, _source: Daemon) -> None:
    stage.freeze(stage.victims_monitor())
    stage.leader.until("the joiner to be given up", lambda: "was silent" in stage.leader.stderr)


def freeze_under_quorum(stage: Stage) -> None:
    monitor = stage.victims_monitor()
    stage.freeze(monitor)
    stage.await_writes(stage.dice.randint(5, 30))
    os.kill(monitor, signal.SIGCONT)


def flip_under_quorum(stage: Stage) -> None:
    stage.client.stop()
    stage.await_stragglers()
    token, _ = stage.corrupt(stage.victim.variants())
    assert token in stage.client.read().stdout, "the quorum did not let the reply out"
    stage.leader.until("the vote", lambda: "is outvoted" in stage.leader.stderr)
    stage.client.start()


def silence(name: str, inject: Callable[[Stage], object]) -> Fault:
    return Fault(name, Promise.LOST, inject, silent=True, timed=True)


def in_stream(name: str, promise: Promise = Promise.RESUMED) -> Fault:
    def inject(stage: Stage) -> None:
        stage.relay.treatment = getattr(stage.relay, name)

    return Fault(f"{name}-batch", promise, inject, relayed=True)


FAULTS = [
    Fault("kill-follower", Promise.LOST, lambda s: s.kill_run(s.victim)),
    silence("freeze-follower", lambda s: s.freeze(s.victims_monitor())),
    Fault("slow-follower", Promise.UNHARMED, slow_down),
    Fault("kill-leader", Promise.DEAD, lambda s: s.leader.signal(signal.SIGKILL)),
    silence("partition", partition),
    silence("loss-to-follower", lambda s: s.drop_packets(True)),
    silence("loss-to-leader", lambda s: s.drop_packets(False)),
    in_stream("delay", Promise.UNHARMED),
    in_stream("cut"),
    in_stream("damage"),
    in_stream("repeat"),
    in_stream("reorder"),
    Fault("flip-leader", Promise.DIVERGED, lambda s: s.flip_bit(s.leader.variants())),
    Fault("flip-follower", Promise.DIVERGED, lambda s: s.flip_bit(s.victim.variants())),
    Fault("full-cache", Promise.UNHARMED, lambda _: None, disk_full=True),
    during_join("kill-joiner", lambda s, _: s.kill_run(s.victim)),
    during_join("kill-source", Stage.kill_run),
    during_join("cut-joiner", cut_joiner, relayed=True),
    during_join("freeze-joiner", freeze_joiner, timed=True),
    Fault("freeze-in-quorum", Promise.UNHARMED, freeze_under_quorum, flags=("--quorum=1",)),
    Fault("flip-in-quorum", Promise.HEALED, flip_under_quorum, followers=3, flags=("--quorum=2",)),
]
