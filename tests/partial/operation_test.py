"""Naming gates, bad input, recordings, and a real server."""

import http.client
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests import proc
from tests.harness import FAILED, MVXCTL, NOT_ROOT, PATIENCE, Bench, Word, eventually, unused_port
from tests.partial.gates import PROGRAMS, Victim, offset_of, train, train_nginx
from tests.web_servers import FILES, configure

NESTING = PROGRAMS / "nesting"


def entries(bench: Bench, gate: str, *command: Word) -> int:
    flags = train(bench, ["--partial", gate], *command)
    return int(bench.leader(*flags, *command).verified().report["partial_entries"])


def refusal(bench: Bench, *arguments: Word) -> str:
    run = bench.leader(*arguments).ends(FAILED)
    assert run.stdout == ""
    assert run.report["outcome"] == "failed"
    return run.stderr


@pytest.fixture
def stripped(bench: Bench) -> Path:
    bench.run("strip", "-o", "stripped", NESTING)
    return bench.work / "stripped"


def test_module_and_offset(bench: Bench, stripped: Path) -> None:
    offset = offset_of(bench, NESTING, "Gate")
    assert entries(bench, f"stripped+{offset:#x}", stripped) == 3
    assert "no function begins at" in refusal(bench, f"--partial=stripped+{offset + 1:x}", stripped)


def test_separate_debug_file(bench: Bench, stripped: Path) -> None:
    assert "install its debug symbols" in refusal(bench, "--partial", "Gate", stripped)
    bench.run("objcopy", "--only-keep-debug", NESTING, "symbols")
    bench.run("objcopy", "--add-gnu-debuglink=symbols", stripped)
    assert entries(bench, "Gate", stripped) == 3
    bench.run("objcopy", "--only-keep-debug", Victim.PROGRAM, "symbols")
    assert "function named Gate" in refusal(bench, "--partial", "Gate", stripped)


def test_gates_in_files_that_come_later(bench: Bench) -> None:
    assert entries(bench, "nesting:Gate", "sh", "-c", f"{NESTING}; {NESTING}") == 6
    assert entries(bench, "libm.so:cbrt", PROGRAMS / "mappings") == 2


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--partial Gate,Gait", "function named Gait"),
        ("--partial nesting:Gait", "function named Gait"),
        ("--partial Gate --partial-trust Gait", "function named Gait"),
        ("--partial Gate --partial-trust Gate", "both a gate and trusted"),
        ("--partial 0x1234", "MODULE+0xOFFSET"),
        ("--partial memcpy", "Name its caller"),
        ("--partial-learn profile", "call mvx_enter"),
        ("--partial Gate --diversity full", "--diversity full"),
        ("--partial Gate --threads wall-of-clocks", "--threads"),
        ("--partial Gate --shm-pointers", "--shm"),
        ("--partial Gate --partial-profile absent", "No such file"),
        ("--partial Gate --partial-profile /bin/sh", "not a profile"),
        ("--partial Gate --partial-learn absent/profile", "cannot write the profile"),
        ("--partial Gate --partial-learn .", "not a regular file"),
    ],
)
def test_is_refused_before_the_program_runs(bench: Bench, flags: str, reason: str) -> None:
    assert reason in refusal(bench, *flags.split(), NESTING)
    assert not any(bench.work.iterdir())


def test_a_module_that_never_came_fails_the_run(bench: Bench) -> None:
    run = bench.leader("--partial", "libabsent.so:Gate", "true").ends(FAILED)
    assert "never loaded a module named libabsent.so" in run.stderr


@pytest.mark.parametrize("name", ["nesting", "other"])
def test_profile_of_another_build(bench: Bench, name: str) -> None:
    flags = train(bench, ["--partial", "Gate"], NESTING)
    shutil.copy(PROGRAMS / "callees", bench.work / name)
    assert "is from another build" in refusal(bench, *flags, f"./{name}")


def test_failed_training_keeps_the_old_profile(bench: Bench) -> None:
    old = "mvx-partial-profile 1\n"
    (bench.work / "profile").write_text(old)
    bench.environment["PROBE"] = "1"
    bench.leader("--partial", "Gate", "--partial-learn", "profile", NESTING).diverged()
    assert [path.read_text() for path in bench.work.iterdir()] == [old]


def test_recording(bench: Bench) -> None:
    flags = train(bench, ["--partial", "Gate"], PROGRAMS / "workers")
    bench.leader(*flags, "--record", "run", PROGRAMS / "workers").verified()
    bench.run(MVXCTL, "replay", "run")
    transcript = bench.run(MVXCTL, "dump", "run")
    assert "enters a gate" in transcript
    assert "outside 0x" not in transcript


def fetch(port: int, index: int) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    for name in [*FILES, "absent", "%zz"] * 4:
        connection.request("GET", f"/{name}?{index}", headers={"Cookie": "x" * 400 * index})
        response = connection.getresponse()
        body = response.read()
        assert response.status == {"absent": 404, "%zz": 400}.get(name, 200)
        assert body == FILES.get(name, body)
    connection.close()


def test_nginx_with_its_parser_protected(bench: Bench) -> None:
    flags, followers = train_nginx(bench), [bench.follower(), bench.follower()]
    ports = [unused_port(), unused_port()]
    command = configure(bench, "nginx", ports[0])
    run = bench.leader(*flags, *command, followers=followers, via=NOT_ROOT)
    for port in ports:
        run.until_listening(port)
        with ThreadPoolExecutor() as pool:
            list(pool.map(fetch, [port] * 5, range(5)))
        # The replicas of a reload's old workers have to end with them.
        configure(bench, "nginx", ports[1])
        run.signal(signal.SIGHUP)
    eventually(
        "the master's replica alone",
        lambda: sum(map(bool, map(proc.tracer, proc.descendants(followers[0].pid)))) == 1,
    )
    run.signal(signal.SIGQUIT)
    assert run.verified().report["partial_entries"] >= 2 * 5 * 20
