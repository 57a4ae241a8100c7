"""What one run costs, and how runs are compared."""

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
    # The figure is what the protected run's value has more than the native run's.
    is_added: bool = False

    def compare(self, native: "Costs", protected: "Costs") -> float:
        if self.is_added:
            return protected[self] - native[self]
        return protected[self] / (1 if self.unit else native[self])


CPU = Measure("leader-host CPU per request")
MONITOR_CPU = Measure("the monitor's part of that CPU")
REQUEST_TIME = Measure("time per request")
MEDIAN_LATENCY = Measure("added p50 latency", "ms", is_added=True)
TAIL_LATENCY = Measure("added p99 latency", "ms", is_added=True)
TIME = Measure("time")
STREAM = Measure("stream per request and follower", "bytes")
MEMORY = Measure("monitor's peak memory", "MiB")
HOST_MEMORY = Measure("added memory on the leader's host", "MiB", is_added=True)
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

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def as_row(self) -> str:
        digits = 0 if self.median >= 20 else 2
        numbers = (self.median, min(self.values), max(self.values))
        median, low, high = (f"{number:.{digits}f}" for number in numbers)
        figure = f"{median} {self.measure.unit or 'x native'}"
        return f"| {self.work} | {self.measure.name} | {figure} | {low} to {high} |"


HEADING = "| Work | Measure | Median | Range |\n|---|---|--:|--:|"


def tree_cpu_seconds(pid: int) -> float:
    """Of a server, and for a leader of its monitor and embedded followers too."""
    return sum(map(own_cpu_seconds, [pid, *proc.descendants(pid)]))


def tree_mebibytes(pid: int) -> float:
    """Of the same processes. A page that several share counts once."""
    kibibytes = 0
    for member in [pid, *proc.descendants(pid)]:
        words = Path(f"/proc/{member}/smaps_rollup").read_text().split()
        kibibytes += int(words[words.index("Pss:") + 1])
    return kibibytes / 1024


def own_cpu_seconds(pid: int) -> float:
    """Of one process's present threads. Clock ticks would be too coarse for an idle one."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def peak_mebibytes(pid: int) -> float:
    return int(proc.status(pid)["VmHWM"].split()[0]) / 1024
