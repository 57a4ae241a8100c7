"""When a server counts as passed. These need none of the servers, nor mvx."""

import json
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest

from tests.compat.comparison import Comparison
from tests.compat.runner import PASSED, WHOLE, Runner
from tests.compat.servers import session, suite
from tests.compat.servers.session import Server, Step

PACKAGE_LIST = Path(__file__).absolute().parents[2] / "tools/packages/servers.txt"
STAND_IN = Server(
    name="stand-in",
    packages=[],
    files={"greeting": "hello\n"},
    command="sh -c 'touch up; exec sleep 60'",
    probe=Step("test -e up"),
    workload=[Step("cat greeting", "hello\n")],
    clean_status=143,
)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, PASSED),
        ({"workload": [Step("seq 2", "1\n3\n")]}, r"line 2 is '2\n', not '3\n'"),
        ({"workload": [Step("seq 1", "1\n2\n")]}, r"line 2 is '', not '2\n'"),
        ({"workload": [Step("false | cat")]}, "has status 1"),
        ({"command": "false"}, "ended with status 1 before it answered"),
        ({"clean_status": 0}, "stopped with status 143, not 0"),
    ],
)
def test_session(tmp_path: Path, change: dict[str, Any], expected: str) -> None:
    (tmp_path / "plan").write_text(json.dumps(asdict(replace(STAND_IN, **change))))
    command = [sys.executable, Path(session.__file__).absolute(), "plan"]
    verdict, seconds = suite.judge(
        subprocess.check_output(command, cwd=tmp_path, text=True), PASSED
    )
    assert expected in verdict
    assert (seconds is not None) == (expected == PASSED)


def test_a_divergence_outweighs_right_answers() -> None:
    assert suite.judge(session.RESULT + '{"seconds": 1}', "divergence") == ("divergence", None)


def test_a_missing_package_is_named_with_the_remedy() -> None:
    verdict = suite.run(replace(STAND_IN, packages=["mvx-absent"]), Runner(None, 1))[WHOLE]
    assert "mvx-absent" in verdict and suite.INSTALL in verdict


def test_the_remedy_installs_what_every_server_needs() -> None:
    needed = {package for server in suite.SERVERS for package in server.packages}
    assert needed <= set(PACKAGE_LIST.read_text().splitlines())


def test_cost_is_a_multiple_of_native() -> None:
    [line] = Comparison(suite.PROGRAMS[0], {WHOLE: PASSED}, {WHOLE: PASSED}, (0.5, 1.25)).lines()
    assert "2.5 times native" in line
