"""What one run costs, and how runs are compared."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests import proc


@dataclass(frozen=True)
class Measure:
    name: str
    # Without a unit, the figure is the protected run's value divided by the native run's.
    unit: str = ""


CPU = Measure("leader-host CPU per request")
MONITOR_CPU = Measure("the monitor's part of that CPU")
SWITCHES = Measure("changes of task per request, on the whole machine")
REQUEST_TIME = Measure("time per request")
MEDIAN_LATENCY = Measure("p50 latency")
TAIL_LATENCY = Measure("p99 latency")
TIME = Measure("time")
STREAM = Measure("stream per request and follower", "bytes")
MEMORY = Measure("monitor's peak memory", "MiB")
JOIN_TIME = Measure("time to join", "s per GiB")
LONGEST_WAIT = Measure("longest wait of a client", "ms")
RECOVERY_TIME = Measure("from a divergence to the next verified reply", "ms")
IDLE_CPU = Measure("monitor's CPU", "% of a core")

Costs = dict[Measure, float]


@dataclass(frozen=True)
class Figure:
    work: str
    measure: Measure
    values: Sequence[float]
    goal: float | None

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def as_row(self) -> str:
        digits = 0 if self.median >= 20 else 2
        numbers = (self.median, min(self.values), max(self.values))
        median, low, high = (f"{number:.{digits}f}" for number in numbers)
        goal = ""
        if self.goal is not None:
            goal = f"{self.goal:g}" + (", missed" if self.median > self.goal else "")
        figure = f"{median} {self.measure.unit or 'x native'}"
        return f"| {self.work} | {self.measure.name} | {figure} | {low} to {high} | {goal} |"


HEADING = "| Work | Measure | Median | Range | Goal |\n|---|---|--:|--:|--:|"


def tree_cpu_seconds(pid: int) -> float:
    """Of a server, and for a leader of its monitor too. Followers are daemons of their own."""
    ticks = 0
    for member in [pid, *proc.descendants(pid)]:
        fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
        ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def own_cpu_seconds(pid: int) -> float:
    """Of one process's present threads. Clock ticks would be too coarse for an idle one."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def task_switches() -> int:
    words = Path("/proc/stat").read_text().split()
    return int(words[words.index("ctxt") + 1])


def peak_mebibytes(pid: int) -> float:
    return int(proc.status(pid)["VmHWM"].split()[0]) / 1024
