"""Calls that mvx cannot check fail in every variant, and the operator hears of each once."""

import signal

import pytest

from tests.harness import PROBES, Bench

REFUSED = PROBES / "refused.no-pie"


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        ("number", "ENOSYS", "400"),
        ("ioctl", "ENOTTY", "ioctl"),
        ("ptrace", "EPERM", "ptrace"),
        ("mq_notify", "ENOSYS", "SIGEV_THREAD"),
    ],
)
def test_named_once(bench: Bench, policy: str, call: str, error: str, named: str) -> None:
    run = bench.leader("--policy", policy, REFUSED, call).verified()
    assert run.stdout.split() == [error] * 3
    assert sum(named in line for line in run.stderr.splitlines()) == 1


@pytest.mark.parametrize("call", ["rseq", "io_uring"])
def test_usual_probes_fail_silently(bench: Bench, policy: str, call: str) -> None:
    run = bench.leader("--policy", policy, REFUSED, call).verified()
    assert (run.stdout.split(), run.complaints) == (["ENOSYS"] * 3, "")


@pytest.mark.parametrize("call", ["int80", "x32"])
def test_other_abis_are_closed(bench: Bench, policy: str, call: str) -> None:
    if call == "int80" and "leaked" not in bench.run("sh", "-c", '"$0" int80; true', REFUSED):
        pytest.skip("this kernel has no 32-bit calls")
    assert (
        bench.leader("--policy", policy, REFUSED, call).verified().stdout.split() == ["ENOSYS"] * 3
    )


def test_snapshot_does_not_grow_past_a_hole(bench: Bench) -> None:
    run = bench.leader(PROBES / "appender").verified(128 + signal.SIGBUS)
    assert "log has grown since the program mapped it" in run.stderr


def test_too_many_shared_mappings_fail_and_the_run_goes_on(bench: Bench) -> None:
    assert bench.leader(PROBES / "many_mappings").verified().stdout == "ok\n"
