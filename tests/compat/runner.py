"""What a suite needs in order to run one of its programs, natively or under mvx."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.compat import jail

BINARIES = ["mvx-leader", "mvx-follower"]
PASSED = "passed"
# The name of the case that stands for a program's own verdict on all its cases.
WHOLE = "(whole)"

# For each case, PASSED or what went wrong. Skipped cases are left out or say so.
Verdicts = dict[str, str]


@dataclass(frozen=True)
class Mvx:
    folder: Path  # Has BINARIES.
    flags: Sequence[str]


@dataclass
class Runner:
    """Runs the commands of one program, which share one time limit."""

    mvx: Mvx | None
    seconds_left: float
    log: list[str] = field(default_factory=list)
    # Set by a suite that times a client's work, once that has passed.
    workload_seconds: float | None = None

    @property
    def prefix(self) -> list[str]:
        """What goes before the command that is being tested."""
        return self.prefix_with([])

    def prefix_with(self, flags: Sequence[str]) -> list[str]:
        """The same for a command that needs flags of its own. The user's come after those."""
        if self.mvx is None:
            return []
        return ["/tmp/mvx-leader", "--report=/tmp/report.json", *flags, *self.mvx.flags, "--"]

    def run(
        self, command: Sequence[str], files: Mapping[str, Path | str] | None = None
    ) -> tuple[str, str]:
        """Returns the output, and PASSED or why the command failed."""
        binaries = {name: self.mvx.folder / name for name in BINARIES} if self.mvx else {}
        began = time.monotonic()
        result = jail.run(command, {**binaries, **(files or {})}, max(self.seconds_left, 1))
        self.seconds_left -= time.monotonic() - began
        self.log += [result.output, result.report]
        return result.output, _verdict(result)


@dataclass(frozen=True)
class Program:
    name: str  # SUITE/PART
    run: Callable[[Runner], Verdicts]
    quick: bool = False

    @property
    def suite(self) -> str:
        return self.name.partition("/")[0]


def _verdict(result: jail.Exit) -> str:
    if result.status is None:
        return "out of time"
    report = json.loads(result.report or "{}")
    if divergence := report.get("divergence"):
        return f"divergence ({divergence['kind']}) at {divergence.get('syscall') or 'no call'}"
    if report.get("outcome") in {"failed", "followers_lost"}:
        return f"mvx gave up ({report['outcome']})"
    return PASSED if result.status == 0 else f"status {result.status}"
