"""What counts as passed, and as lost."""

import pytest

from tests.compat import cpython
from tests.compat.comparison import Comparison, summarize
from tests.compat.runner import PASSED, WHOLE

OUTPUT = """\
test_plain (test.m.C.test_plain) ... ok
test_documented (test.m.C.test_documented)
Its first line. ... noise
ok
test_absent (test.m.C.test_absent) ... skipped 'needs root'
test_parts (test.m.C.test_parts) ... \n  test_parts (test.m.C.test_parts) (i=1) ... FAIL
test_halted (test.m.C.test_halted) ... mvx-leader: divergence
"""


def test_reads_unittest_output() -> None:
    assert cpython.parse(OUTPUT, "halted") == {
        "test.m.C.test_plain": PASSED,
        "test.m.C.test_documented": PASSED,
        "test.m.C.test_absent": "skipped",
        "test.m.C.test_parts": "failed",
        "test.m.C.test_halted": "halted",
    }


def test_only_native_passes_count_and_anything_else_under_mvx_loses_them() -> None:
    native = {"a": PASSED, "b": PASSED, "c": PASSED, "d": "failed", WHOLE: "status 2"}
    under_mvx = {"a": PASSED, "b": "skipped", "d": PASSED, WHOLE: "status 1"}
    comparison = Comparison(cpython.PROGRAMS[0], native, under_mvx)
    assert comparison.lost == {"b": "skipped", "c": "not reached"}
    assert summarize([comparison], 33)[1]
    assert not summarize([comparison], 34)[1]


@pytest.mark.parametrize("whole", [PASSED, "status 2"])
def test_a_halt_after_the_last_case_is_a_loss(whole: str) -> None:
    native = {"a": PASSED, WHOLE: whole}
    comparison = Comparison(cpython.PROGRAMS[0], native, native | {WHOLE: "divergence"})
    assert not summarize([comparison], 100)[1]


def test_nothing_to_compare_is_no_success() -> None:
    assert not summarize([Comparison(cpython.PROGRAMS[0], {WHOLE: "status 127"}, {})], 0)[1]
