"""Code lies at other addresses in each variant, and no such address or canary gets out."""

import itertools

import pytest

from tests import proc
from tests.harness import PROBES, Bench, eventually

LEAK = PROBES / "leak"
SECRETS = ["code", "library", "global", "canary"]
WAYS = ["write", "tail", "thread", "child", "pipe", "socket", "exec", "path"]


def got_out(bench: Bench, stdout: str) -> bool:
    return "secret-" in stdout or any(bench.work.glob("secret-*"))


@pytest.mark.parametrize("way", WAYS)
def test_leak_works_natively(bench: Bench, way: str) -> None:
    # cat waits for the probe's child too.
    assert got_out(bench, bench.run("sh", "-c", '"$@" | cat', "sh", LEAK, "code", way))


@pytest.mark.parametrize("secret", SECRETS)
def test_every_secret_differs(bench: Bench, secret: str, policy: str) -> None:
    run = bench.leader("--policy", policy, LEAK, secret, "write")
    divergence = run.diverged()
    assert (divergence["kind"], divergence["syscall"]) == ("data", "write")
    assert divergence["leader"]["call"] != divergence["variant"]["call"]
    assert run.stdout == ""


@pytest.mark.parametrize("way", WAYS)
def test_every_way_out_is_checked(bench: Bench, way: str, policy: str) -> None:
    run = bench.leader("--policy", policy, LEAK, "code", way)
    run.diverged()
    assert not got_out(bench, run.stdout)


@pytest.mark.parametrize(
    ("linking", "secret"), [("static-pie", "code"), ("no-pie", "canary"), ("static", "canary")]
)
def test_other_kinds_of_executable(bench: Bench, linking: str, secret: str) -> None:
    run = bench.leader(f"{LEAK}.{linking}", secret, "write")
    assert run.diverged()["syscall"] == "write"
    assert run.stdout == ""


def test_direct_outputs_are_still_compared(bench: Bench) -> None:
    assert bench.leader("--outputs=direct", LEAK, "code", "write").diverged()["syscall"] == "write"


@pytest.mark.parametrize("secret", SECRETS)
def test_nothing_differs_without_diversity(bench: Bench, secret: str) -> None:
    assert got_out(bench, bench.leader("--diversity=none", LEAK, secret, "write").verified().stdout)


def test_divergence_ends_every_process(bench: Bench) -> None:
    script = 'sleep 1000 & echo ready; read -r line; "$0" code write; mkdir survived'
    run = bench.leader("sh", "-c", script, LEAK)
    run.until_printed("ready")
    variants = run.variants()
    run.diverged()
    eventually("the end of all variants", lambda: all(map(proc.has_ended, variants)))
    assert not (bench.work / "survived").exists()


def test_no_address_is_code_in_two_variants(bench: Bench) -> None:
    run = bench.leader("--local-followers=2", PROBES / "turncoat", "open", "unused")
    run.until_printed("ready")
    code = [
        (region, pid)
        for pid in run.variants()
        for region in proc.regions(pid)
        if "x" in region.permissions and region.path != "[vsyscall]"
    ]
    assert len({pid for _, pid in code}) >= 3
    for (lower, _), (upper, _) in itertools.pairwise(sorted(code)):
        assert lower.end <= upper.start
