"""The leader stands in for its program, and says what is wrong when it cannot."""

import signal

import pytest

from tests.harness import FAILED, FOLLOWER, LEADER, Bench, unused_port


def test_arguments_after_the_program_are_its_own(bench: Bench) -> None:
    words = ["--policy", "--", "", "two words", "--help"]
    run = bench.leader("--", "printf", r"<%s>\n", *words).verified()
    assert run.stdout.splitlines() == [f"<{word}>" for word in words]
    assert run.stderr == ""


@pytest.mark.parametrize(
    "command",
    [
        ["env"],
        ["ls", "/proc/self/fd"],
        ["grep", "-E", "^(Sig(Blk|Ign)|Umask|Uid|Gid)", "/proc/self/status"],
        ["cat", "/proc/self/limits", "/proc/self/cmdline"],
        ["readlink", "/proc/self/exe", "/proc/self/cwd"],
    ],
    ids=["environment", "descriptors", "status", "limits", "paths"],
)
def test_program_inherits_what_it_would_natively(bench: Bench, command: list[str]) -> None:
    assert bench.leader(*command).verified().stdout == bench.run(*command)


def test_standard_streams_are_used_once(bench: Bench, policy: str) -> None:
    script = 'read -r line; echo "out $line"; echo "error $line" >&2'
    run = bench.leader("--policy", policy, "--local-followers", 2, "sh", "-c", script)
    run.feed("in\n")
    run.verified()
    assert (run.stdout, run.stderr) == ("out in\n", "error in\n")


@pytest.mark.parametrize(
    ("script", "status", "outcome"),
    [
        ("exit 3", 3, "exited"),
        ("exit 121", 121, "exited"),
        ("kill -KILL $$", 128 + signal.SIGKILL, "signaled"),
    ],
)
def test_status_is_the_programs(bench: Bench, script: str, status: int, outcome: str) -> None:
    report = bench.leader("sh", "-c", script).verified(status).report
    assert (report["outcome"], report["exit_status"]) == (outcome, status)


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_are_passed_on(bench: Bench, name: str) -> None:
    run = bench.leader(
        "sh", "-c", f"trap 'echo caught; exit 9' {name}; echo ready; while :; do sleep 0.02; done"
    )
    run.until_printed("ready")
    run.signal(signal.Signals[f"SIG{name}"])
    assert run.verified(9).stdout == "ready\ncaught\n"


def test_run_lasts_until_its_last_process_ends(bench: Bench) -> None:
    # The orphan's input ends only when its parent has exited.
    script = "exec 3> >(setsid sh -c 'cat; echo late > note'); exit 5"
    bench.leader("bash", "-c", script).verified(5)
    assert (bench.work / "note").read_text() == "late\n"


def test_report_is_private(bench: Bench) -> None:
    bench.run(LEADER, "--report=report.json", "true")
    assert (bench.work / "report.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("flags", "mentioned"),
    [
        (["--polisy", "base"], "polisy"),
        (["--policy", "loose"], "nonsocket-ro"),
        (["--outputs", "later"], "held"),
        (["--max-lag", "plenty"], "max-lag"),
        (["--follower-timeout", "soon"], "follower-timeout"),
        (["--local-followers", "-1"], "local-followers"),
        (["--followers", "127.0.0.1:70000"], "70000"),
        (["--followers", "127.0.0.1", "--credentials", "."], "mvxctl certs"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_mistake_keeps_the_program_from_starting(
    bench: Bench, flags: list[str], mentioned: str
) -> None:
    assert mentioned in bench.leader(*flags, "mkdir", "started").ends(FAILED).stderr
    assert not (bench.work / "started").exists()


def test_program_is_required(bench: Bench) -> None:
    assert "program" in bench.leader().ends(FAILED).stderr.lower()


def test_missing_program(bench: Bench) -> None:
    assert "absent-program" in bench.leader("absent-program").ends(127).stderr


def test_program_that_is_not_executable(bench: Bench) -> None:
    (bench.work / "notes.txt").write_text("text")
    assert "notes.txt" in bench.leader("./notes.txt").ends(126).stderr


def test_follower_needs_credentials(bench: Bench) -> None:
    flags = ["--listen", f"127.0.0.1:{unused_port()}", "--credentials", "."]
    assert "mvxctl certs" in bench.start(FOLLOWER, *flags).ends(FAILED).stderr
