"""--exempt-files and --pin accept one false alarm each, show in the report, and hide no other."""

import re
import shlex

import pytest

from tests.harness import PROBES, Bench

LEAK, LOGGER = PROBES / "leak", PROBES / "logger"


def proposed(hint: str, flag: str) -> list[str]:
    match = re.search(rf"add ({flag} .+?)\. ", hint)
    assert match, hint
    return shlex.split(match[1])


@pytest.mark.parametrize("way", ["write", "writev"])
def test_exempt_file_gets_the_leaders_bytes(bench: Bench, policy: str, way: str) -> None:
    flags = ("--policy", policy, "--exempt-files", "other,*.log")
    run = bench.leader(*flags, LOGGER, "debug.log", way).verified()
    assert run.stdout == "logged\n"
    assert run.report["exempt_writes"] == 21
    assert (bench.work / "debug.log").read_text().count("0x") == 20


def test_exempt_segment(bench: Bench) -> None:
    assert bench.leader(LOGGER, "counters", "mapped").diverged()["kind"] == "shm"
    bench.leader("--exempt-files", "counters", LOGGER, "counters", "mapped").verified()


@pytest.mark.parametrize("name", ["debug.log", "it's [a] *,log"])
def test_proposed_exemption_works(bench: Bench, name: str) -> None:
    hint = bench.leader("sh", "-c", '"$0" code write >"$1"', LEAK, name).diverged()["hint"]
    assert "may learn the leader's addresses" in hint
    flag = proposed(hint, "--exempt-files")
    bench.leader(*flag, "sh", "-c", '"$0" code write >"$1"', LEAK, name).verified()
    assert (bench.work / name).read_text().startswith("secret-")


def test_standard_streams_are_exempt_only_by_name(bench: Bench) -> None:
    assert bench.leader("--exempt-files=/dev/stdout", LEAK, "code", "write").verified().stdout
    bench.leader("--exempt-files=/dev/stderr", LEAK, "code", "write").diverged()


@pytest.mark.parametrize("way", ["pipe", "socket", "exec", "path"])
def test_exemption_covers_only_writes_to_files(bench: Bench, policy: str, way: str) -> None:
    bench.leader("--policy", policy, "--exempt-files", "*", LEAK, "code", way).diverged()


def test_descriptor_loses_its_exemption_with_its_file(bench: Bench) -> None:
    script = 'exec >a.log; for i in 1 2 3 4 5; do echo; done; exec >b; exec "$0" code write'
    bench.leader("--exempt-files=*.log", "sh", "-c", script, LEAK).diverged()
    assert (bench.work / "b").read_text() == ""


@pytest.mark.parametrize(("secret", "other"), [("library", "code"), ("code", "library")])
def test_proposed_pin_moves_all_other_modules(bench: Bench, secret: str, other: str) -> None:
    flag = proposed(bench.leader(LEAK, secret, "write").diverged()["hint"], "--pin")
    run = bench.leader(*flag, LEAK, secret, "write").verified()
    [pinned] = run.report["not_diversified"]
    assert flag[1] in pinned
    assert run.stderr == ""
    bench.leader(*flag, LEAK, other, "write").diverged()


def test_canary_earns_no_proposal(bench: Bench) -> None:
    assert " add --" not in bench.leader(LEAK, "canary", "write").diverged()["hint"]
