"""Debian's servers, each with a native client that checks its answers. A server is one case."""

import json
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from tests.compat.runner import PASSED, WHOLE, Program, Runner, Verdicts
from tests.compat.servers import dns, messaging, proxies, session, stores, transfer, web
from tests.compat.servers.session import RESULT, Server

SERVERS = [
    each for kind in (web, proxies, stores, dns, messaging, transfer) for each in kind.SERVERS
]
INSTALL = "tools/install_packages tools/packages/servers.txt"


def _missing(packages: Sequence[str]) -> list[str]:
    if not shutil.which("dpkg-query"):
        return list(packages)
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    known = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    return [package for package in packages if f"{package} installed" not in known]


def judge(output: str, whole: str) -> tuple[str, float | None]:
    """The verdict on a session, and its workload's seconds if it passed."""
    # A divergence explains more than the client's error that follows from it.
    if whole != PASSED:
        return whole, None
    result = json.loads(re.findall(f"^{RESULT}(.*)", output, re.MULTILINE)[-1])
    return result.get("failure", PASSED), result.get("seconds")


def run(server: Server, runner: Runner) -> Verdicts:
    if absent := _missing(server.packages):
        return {WHOLE: f"not installed: {', '.join(absent)}. Run `{INSTALL}`."}
    files = {
        "session.py": Path(session.__file__).read_text(),
        "plan.json": json.dumps(asdict(server)),
    }
    command = ["python3", "/tmp/session.py", "/tmp/plan.json", *runner.prefix_with(server.flags)]
    verdict, runner.workload_seconds = judge(*runner.run(command, files))
    return {WHOLE: verdict}


PROGRAMS = [Program(f"servers/{server.name}", partial(run, server)) for server in SERVERS]
