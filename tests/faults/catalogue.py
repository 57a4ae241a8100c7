"""Every fault, and what mvx promises when it happens."""

import enum
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.faults.stage import Stage


class Promise(enum.Enum):
    UNHARMED = "both followers verify"
    RESUMED = "the connection resumes"
    LOST = "runs on with one follower"
    DIVERGED = "halts with status 121"
    DEAD = "the program dies too"


@dataclass(frozen=True)
class Fault:
    name: str
    promise: Promise
    inject: Callable[[Stage], object]
    # Only --follower-timeout can reveal it. From then on, the victim verifies nothing.
    silent: bool = False
    relayed: bool = False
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


def in_stream(name: str, promise: Promise = Promise.RESUMED) -> Fault:
    def inject(stage: Stage) -> None:
        stage.relay.treatment = getattr(stage.relay, name)

    return Fault(f"{name}-batch", promise, inject, relayed=True)


FAULTS = [
    Fault("kill-follower", Promise.LOST, lambda s: os.kill(s.victims_monitor(), signal.SIGKILL)),
    Fault("freeze-follower", Promise.LOST, lambda s: s.freeze(s.victims_monitor()), silent=True),
    Fault("slow-follower", Promise.UNHARMED, slow_down),
    Fault("kill-leader", Promise.DEAD, lambda s: s.leader.signal(signal.SIGKILL)),
    Fault("partition", Promise.LOST, partition, silent=True),
    Fault("loss-to-follower", Promise.LOST, lambda s: s.drop_packets(True), silent=True),
    Fault("loss-to-leader", Promise.LOST, lambda s: s.drop_packets(False), silent=True),
    in_stream("delay", Promise.UNHARMED),
    in_stream("cut"),
    in_stream("damage"),
    in_stream("repeat"),
    in_stream("reorder"),
    Fault("flip-leader", Promise.DIVERGED, lambda s: s.flip_bit(s.leader.variants())),
    Fault("flip-follower", Promise.DIVERGED, lambda s: s.flip_bit(s.victim.variants())),
    Fault("full-cache", Promise.UNHARMED, lambda _: None, disk_full=True),
]
