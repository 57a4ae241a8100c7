"""mvx overwrites no file that is not its own kind, and paths stay text in its messages."""

import shutil
from pathlib import Path

import pytest

from tests.harness import FAILED, LEADER, Bench

WRITERS = [["--report"], ["--record"], ["--shm-profile"], ["--partial=main", "--partial-learn"]]


@pytest.mark.parametrize("flags", WRITERS, ids=lambda flags: flags[-1])
@pytest.mark.parametrize("rest", [["--port", "80"], ["true"]], ids=["mistake", "program"])
def test_forgotten_file_name_costs_no_file(bench: Bench, flags: list[str], rest: list[str]) -> None:
    server = Path(shutil.copy("/bin/true", bench.work / "server"))
    before = server.read_bytes(), server.stat().st_mode
    bench.start(LEADER, *flags, "./server", *rest).ends(FAILED)
    assert (server.read_bytes(), server.stat().st_mode) == before


def test_files_of_an_earlier_run_are_replaced(bench: Bench) -> None:
    for _ in range(2):
        bench.run(LEADER, "--report", "report", "--record", "recording", "true")


@pytest.mark.parametrize("other", ["--record", "--evidence", "--control", "--shm-profile"])
@pytest.mark.parametrize("spelling", ["out", "./link"])
def test_one_path_for_two_outputs_is_refused(bench: Bench, other: str, spelling: str) -> None:
    (bench.work / "link").symlink_to("out")
    run = bench.start(LEADER, "--report", "out", other, spelling, "true").ends(FAILED)
    assert f"--report and {other} are both" in run.stderr
    assert not (bench.work / "out").exists()


def test_report_cannot_replace_what_the_program_writes(bench: Bench) -> None:
    run = bench.start("sh", "-c", f"{LEADER} --report out true 3>>out").ends(FAILED)
    assert "descriptor 3" in run.stderr


def test_recording_cannot_share_the_programs_output(bench: Bench) -> None:
    assert "descriptor 1" in bench.leader("--record", "/dev/stdout", "true").ends(FAILED).stderr


@pytest.mark.parametrize("flags", [[], *WRITERS, ["--evidence"], ["--control"]], ids=str)
def test_path_stays_text(bench: Bench, flags: list[str]) -> None:
    run = bench.start(LEADER, *flags, "/proc/no/\x1b[31m\nmvx-leader: forged", "true")
    message = run.ends(FAILED if flags else 127).stderr
    assert "\x1b" not in message and "\nmvx-leader: forged" not in message
