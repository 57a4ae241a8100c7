"""Sets what passed under mvx against what passed natively."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tests.compat.runner import PASSED, WHOLE, Program, Verdicts

SHOWN_CASES = 8


@dataclass(frozen=True)
class Comparison:
    program: Program
    native: Verdicts
    under_mvx: Verdicts
    seconds: tuple[float, float] | None = None  # Of a workload: natively, and under mvx.

    @property
    def expected(self) -> list[str]:
        """The cases that pass natively. The whole is a case only where there are no others."""
        passed = [case for case, verdict in self.native.items() if verdict == PASSED]
        return passed if len(self.native) == 1 else [case for case in passed if case != WHOLE]

    @property
    def lost(self) -> Verdicts:
        """What passes only natively, the whole included."""
        lost = {
            case: self.under_mvx.get(case, "not reached")
            for case, verdict in self.native.items()
            if verdict == PASSED and self.under_mvx.get(case) != PASSED
        }
        # Cases that fail natively too excuse a bad exit status, but no halt or hang.
        whole = self.under_mvx.get(WHOLE, PASSED)
        if whole not in {PASSED, self.native[WHOLE]} and not whole.startswith("status "):
            lost[WHOLE] = whole
        return lost

    @property
    def kept(self) -> int:
        # A program that fails outside all its cases is charged one of them.
        return len(self.expected) - max(len(self.lost.keys() & self.expected), bool(self.lost))

    def lines(self) -> Iterator[str]:
        if not self.expected:
            yield f"{self.program.name:32} not counted; natively: {self.native[WHOLE]}"
            return
        lost = self.lost
        word = f"DIFFERS: {lost.pop(WHOLE, 'in cases')}" if lost else "same"
        if self.seconds:
            native, under_mvx = self.seconds
            word += f" {under_mvx / native:6.1f} times native ({under_mvx:.2f} s / {native:.2f} s)"
        yield f"{self.program.name:32} {self.kept:4}/{len(self.expected):<4} {word}"
        for case, verdict in list(lost.items())[:SHOWN_CASES]:
            yield f"    {case}: {verdict}"
        if len(lost) > SHOWN_CASES:
            yield f"    and {len(lost) - SHOWN_CASES} more"


def _shares(comparisons: Sequence[Comparison]) -> list[tuple[int, int]]:
    """Of the programs and of the cases: how many pass under mvx, and how many natively."""
    return [
        (sum(not each.lost for each in comparisons), len(comparisons)),
        (sum(each.kept for each in comparisons), sum(len(each.expected) for each in comparisons)),
    ]


def summarize(comparisons: Sequence[Comparison], required_percent: float) -> tuple[str, bool]:
    """A table by suite, and whether each suite keeps the required share of its cases."""
    counted = [each for each in comparisons if each.expected]
    suites: dict[str, list[Comparison]] = {}
    for each in counted:
        suites.setdefault(each.program.suite, []).append(each)
    if not suites:
        return "Nothing passed natively.", False
    rows = [f"{'':12}{'programs with no loss':>24}{'cases':>24}"]
    enough = True
    for name, members in [*suites.items(), ("all", counted)]:
        shares = _shares(members)
        cells = [f"{kept}/{total} {kept / total:6.1%}" for kept, total in shares]
        rows.append(f"{name:12}{cells[0]:>24}{cells[1]:>24}")
        enough &= 100 * shares[1][0] >= required_percent * shares[1][1]
    return "\n".join(rows), enough
