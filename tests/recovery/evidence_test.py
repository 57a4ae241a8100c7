"""A divergence leaves a report and cores that gdb can read, and so does a replay."""

import json
import re
import signal
import stat
from pathlib import Path

import pytest

from tests.harness import DIVERGED, FAILED, MVXCTL, PROBES, Bench, unused_port
from tests.healing.load import ask, redis_command
from tests.outputs import snippets
from tests.recovery.corruption import spoil

EVIDENCE = ["--evidence", "evidence"]
LEAK = PROBES / "leak"


def debug(bench: Bench, program: Path | str, core: Path, command: str = "bt") -> str:
    return bench.run("gdb", "-nx", "-batch", "-ex", command, program, core)


def incidents(bench: Bench) -> list[Path]:
    return sorted((bench.work / "evidence").iterdir())


@pytest.mark.parametrize("flag", ["--diversity=code", "--diversity=full", "--policy=lockstep"])
def test_both_cores_show_symbols_and_libraries(bench: Bench, flag: str) -> None:
    divergence = bench.leader(*EVIDENCE, flag, LEAK, "code", "path").diverged()
    (folder,) = incidents(bench)
    assert Path(divergence["evidence"]).samefile(folder)
    assert json.loads((folder / "report.json").read_text())["divergence"] == divergence
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for name in "leader.core", "follower.core":
        assert " main " in debug(bench, LEAK, folder / name)
        assert "libc.so" in debug(bench, LEAK, folder / name, "info sharedlibrary")


@pytest.mark.parametrize("mode", ["--on-divergence=alert", "--on-divergence=restart", "--quorum=1"])
def test_evidence_is_there_while_the_server_runs(bench: Bench, mode: str) -> None:
    port, sound, faulty = unused_port(), bench.follower(), bench.follower()
    flags = (mode, "--min-followers=1", *EVIDENCE)
    run = bench.leader(*flags, *redis_command(port), followers=[sound, faulty])
    run.until_listening(port)
    spoil(port, faulty)
    ask(port, "get key")
    for name in "report.json", "follower.core":
        (found,) = run.until(name, lambda name=name: list(bench.work.glob(f"evidence/*/{name}")))
    report = json.loads(found.with_name("report.json").read_text())
    assert (report["outcome"], report["divergence"]["follower"]) == ("diverged", faulty.address)
    assert "exit_status" not in report
    for name in "leader.core", "follower.core":
        assert "aeMain" in debug(bench, "/usr/bin/redis-server", found.with_name(name))
    assert ask(port, "ping") == b"+PONG\r\n"
    run.signal(signal.SIGTERM)
    run.ends()


def test_followers_that_object_to_one_event_share_a_folder(bench: Bench) -> None:
    flags = ("--on-divergence=alert", "--local-followers=3", *EVIDENCE)
    assert bench.leader(*flags, LEAK, "code", "path").ends().stderr.count("disagrees") == 3
    assert len(incidents(bench)) == 1


def test_flood_of_incidents_spares_the_first_ones(bench: Bench) -> None:
    (bench.work / "evidence").mkdir()
    names = [f"2001-01-01_00.00.{second:02}.000000Z" for second in range(40)]
    for name in [*names, "notes"]:
        (bench.work / "evidence" / name).mkdir()
    bench.leader(*EVIDENCE, LEAK, "code", "path").diverged()
    left = [folder.name for folder in incidents(bench)]
    assert left[:31] + left[32:] == [*names[:4], *names[-27:], "notes"]


def test_removed_bytes_are_kept_with_the_evidence(bench: Bench) -> None:
    code = "os.write(os.open('file', os.O_WRONLY | os.O_CREAT), secret)"
    (file,) = snippets.run(bench, EVIDENCE, code).diverged()["files"]
    assert Path(file["saved"]).parent.samefile(incidents(bench)[0])


@pytest.mark.parametrize("limit", ["size=4k", "nr_inodes=1"])
def test_full_disk_costs_only_the_evidence(bench: Bench, limit: str) -> None:
    script = f'mkdir evidence && mount -t tmpfs -o {limit} none evidence && exec "$@"'
    flags = ("--on-divergence=restart", "--max-restarts=2", *EVIDENCE)
    run = bench.leader(
        *flags, LEAK, "code", "path", via=("unshare", "-m", "sh", "-c", script, "sh")
    )
    run.diverged()
    assert run.report["restarts"] == 2
    assert "cannot save" in run.stderr


def test_folder_that_cannot_be_used_is_refused_at_the_start(bench: Bench) -> None:
    (bench.work / "evidence").touch()
    run = bench.leader(*EVIDENCE, "mkdir", "made").ends(FAILED)
    assert "--evidence" in run.stderr
    assert not (bench.work / "made").exists()


@pytest.mark.parametrize("ending", ["os.abort()", "ctypes.string_at(8)"])
def test_programs_own_core_shows_its_libraries(bench: Bench, ending: str) -> None:
    if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        pytest.skip("this host puts cores elsewhere")
    run = snippets.run(bench, [], ending, via=("prlimit", "--core=unlimited"))
    run.ends(128 + (signal.SIGABRT if "abort" in ending else signal.SIGSEGV))
    (core,) = bench.work.glob("core*")
    assert "__libc_start_main" in debug(bench, "/usr/bin/python3", core)


def test_replay_writes_a_core_at_a_call_or_at_the_divergence(bench: Bench, policy: str) -> None:
    bench.leader("--record", "run.mvx", "--policy", policy, LEAK, "code", "write").diverged()
    lines = bench.run(MVXCTL, "dump", "--numbered", "run.mvx")
    number = re.findall(r"^(\d+) \[\d+\] mprotect", lines, re.MULTILINE)[-1]
    bench.run(MVXCTL, "replay", "--core", "c", "--at", number, "run.mvx")
    assert "ld-linux" in debug(bench, LEAK, bench.work / "c", "info symbol $pc")
    bench.start(MVXCTL, "replay", "--core", "c", "run.mvx").ends(DIVERGED)
    assert " main " in debug(bench, LEAK, bench.work / "c")
    for flags in ("--core", "c", "--at", 10**9), ("--core", "run.mvx"), ("--at", number):
        bench.start(MVXCTL, "replay", *flags, "run.mvx").ends(FAILED)


def test_replay_stops_at_a_call_that_the_agent_made(bench: Bench) -> None:
    code = "for size in range(1, 100): os.getrandom(size); os.access(str(size), os.F_OK)"
    snippets.run(bench, ["--record", "run.mvx"], code).verified()
    lines = bench.run(MVXCTL, "dump", "--numbered", "run.mvx")
    (number,) = re.findall(r'^(\d+) \[\d+\] access\("77"', lines, re.MULTILINE)
    bench.run(MVXCTL, "replay", "--core", "c", "--at", number, "run.mvx")
    assert '"77"' in debug(bench, "/usr/bin/python3", bench.work / "c", "x/s $rdi")


def test_recording_is_read_while_it_grows(bench: Bench) -> None:
    run = snippets.run(bench, ["--record", "run.mvx"], "pause('ready')")
    snippets.await_pause(run, "ready")
    lines = bench.run(MVXCTL, "dump", "run.mvx")
    assert '"ready\\n"' in lines and lines.endswith("+++ the run is still going +++\n")
    assert "where the run is now" in bench.run(MVXCTL, "replay", "run.mvx")
    assert "another run" in bench.leader("--record", "run.mvx", "true").ends(FAILED).stderr
    run.verified()
