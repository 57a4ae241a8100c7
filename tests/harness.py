"""Starts mvx and other programs for a test, and ends whatever the test leaves running."""

import contextlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tests import proc

RUNFILES = Path(__file__).absolute().parent.parent
LEADER = RUNFILES / "leader/mvx-leader"
FOLLOWER = RUNFILES / "follower/mvx-follower"
MVXCTL = RUNFILES / "ops/mvxctl"
PROBES = RUNFILES / "tests/probes"
GUESTS = {
    path.name: path
    for path in sorted((RUNFILES / "tests/guests").iterdir())
    if os.access(path, os.X_OK)
}

DIVERGED = 121
FOLLOWERS_LOST = 122
FAILED = 125

# Seconds after which a wait counts as a hang. No test depends on anything being quicker.
PATIENCE = float(os.environ.get("MVX_TEST_PATIENCE", 90))

# Bazel's sandbox has a single user id, so a server that starts as root there cannot give it up.
NOT_ROOT = ("unshare", "--map-user=1000", "--map-group=1000") if os.geteuid() == 0 else ()

# Every command gets these, so that tools/run_sanitized.sh finds the reports of all monitors.
SANITIZER_OPTIONS = {
    name: os.environ[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS") if name in os.environ
}

Word = str | int | Path
T = TypeVar("T")


def eventually(what: str, attempt: Callable[[], T | None]) -> T:
    """The first true result of `attempt`, for states that nothing announces."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if result := attempt():
            return result
        time.sleep(0.01)
    raise AssertionError(f"gave up waiting for {what}")


def unused_port() -> int:
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])


class Job:
    """A running command. Its output goes to files, so it never waits for the test to read."""

    def __init__(self, command: Sequence[Word], logs: Path, **options: Any) -> None:
        self._logs = logs
        options["env"] = options.get("env", os.environ) | SANITIZER_OPTIONS
        with open(logs / "stdout", "wb") as stdout, open(logs / "stderr", "wb") as stderr:
            options.update(stdin=subprocess.PIPE, stdout=stdout, stderr=stderr)
            self._process = subprocess.Popen(
                list(map(str, command)), bufsize=0, start_new_session=True, **options
            )
        self.pid = self._process.pid

    @property
    def stdout(self) -> str:
        return (self._logs / "stdout").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._logs / "stderr").read_text(errors="replace")

    @property
    def complaints(self) -> str:
        """Standard error, less the warning that any position-dependent executable earns."""
        return re.sub(r"mvx-leader: \S+ cannot be moved, .*\n.*\n", "", self.stderr)

    @property
    def report(self) -> Any:
        return json.loads((self._logs / "report.json").read_text())

    def feed(self, text: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(text.encode())

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def until(self, what: str, attempt: Callable[[], T | None]) -> T:
        """Like `eventually`, but fails at once if the command ends."""

        def while_running() -> T | None:
            status = self._process.poll()
            result = attempt()
            assert result or status is None, f"status {status} before {what}\n{self.stderr}"
            return result

        return eventually(what, while_running)

    def until_printed(self, text: str) -> None:
        self.until(repr(text), lambda: text in self.stdout)

    def until_listening(self, port: int) -> None:
        self.until(f"port {port}", lambda: proc.listens(self.pid, port))

    def variants(self) -> list[int]:
        """The traced processes below this one. A leader's include its embedded followers'."""
        return self.until(
            "a variant", lambda: list(filter(proc.tracer, proc.descendants(self.pid)))
        )

    def locate(self, text: bytes) -> tuple[int, int]:
        """Waits until one of the variants holds `text`, and returns its pid and the address."""

        def search() -> tuple[int, int] | None:
            for pid in self.variants():
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    if address := proc.find(pid, text):
                        return pid, address
            return None

        return self.until(f"{text!r} in a variant", search)

    def ends(self, status: int = 0) -> "Job":
        """Closes the command's input, and waits for it to end with `status`."""
        if self._process.stdin:
            self._process.stdin.close()
        try:
            actual = self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"it hangs\n{self.stderr[-4000:]}") from None
        assert actual == status, self.stderr[-4000:] or self.stdout[-4000:]
        return self

    def verified(self, status: int = 0) -> "Job":
        """Waits for a leader whose program ends by itself, with every event checked by all."""
        report = self.ends(status).report
        assert report["outcome"] in {"exited", "signaled"}
        assert report["events"] > 0
        progress = {(each["state"], each["events_verified"]) for each in report["followers"]}
        assert progress == {("verified", report["events"])}
        return self

    def diverged(self) -> Any:
        """Waits for a leader that halts on a divergence, and returns that part of its report."""
        report = self.ends(DIVERGED).report
        assert report["outcome"] == "diverged"
        assert report["divergence"]["follower"] in self.stderr
        return report["divergence"]

    def kill(self) -> None:
        """Kills the command and all below it."""
        if self._process.poll() is None:
            for pid in [self.pid, *proc.descendants(self.pid)]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._process.wait()


class Daemon(Job):
    """An mvx-follower."""

    def __init__(
        self, command: Sequence[Word], logs: Path, host: str, port: int, **options: Any
    ) -> None:
        self.address, self.port = f"{host}:{port}", port
        super().__init__([*command, "--listen", self.address], logs, **options)


class Bench(contextlib.ExitStack):
    """What one test works with. Commands start in `work`, which is otherwise empty."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root
        self._numbers = itertools.count()
        self.work = self.new_folder()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.new_folder())}

    def new_folder(self) -> Path:
        folder = self._root / str(next(self._numbers))
        folder.mkdir()
        return folder

    def start(self, *command: Word, logs: Path | None = None, **options: Any) -> Job:
        options = {"cwd": self.work, "env": self.environment} | options
        job = Job(command, logs or self.new_folder(), **options)
        self.callback(job.kill)
        return job

    def run(self, *command: Word, **options: Any) -> str:
        """The output of a command that has to succeed."""
        return self.start(*command, **options).ends().stdout

    def credentials(self, holder: str, authority: str = "home") -> Path:
        """The folder for "leader" or for a follower's host, issued on first use."""
        issued = self._root / authority
        if not (issued / holder).exists():
            self.run(
                MVXCTL, "certs", "--dir", issued, "127.0.0.1" if holder == "leader" else holder
            )
        return issued / holder

    def follower(
        self,
        host: str = "127.0.0.1",
        credentials: Path | None = None,
        via: Sequence[Word] = (),
        port: int = 0,
    ) -> Daemon:
        """A daemon that is ready for leaders. `via` is a command that execs its arguments."""
        own, port = self.new_folder(), port or unused_port()
        flags: list[Word] = ["--credentials", credentials or self.credentials(host)]
        command = [*via, FOLLOWER, *flags, "--cache", own / "cache"]
        daemon = Daemon(command, own, host, port, cwd=own, env=self.environment)
        self.callback(daemon.kill)
        daemon.until_listening(port)
        return daemon

    def leader(
        self,
        *arguments: Word,
        followers: Sequence[Daemon] = (),
        credentials: Path | None = None,
        via: Sequence[Word] = (),
        **options: Any,
    ) -> Job:
        """Starts mvx-leader with a report, and with an embedded follower unless given others."""
        logs = self.new_folder()
        flags: list[Word] = ["--report", logs / "report.json"]
        if followers:
            flags += ["--followers", ",".join(daemon.address for daemon in followers)]
            flags += ["--credentials", credentials or self.credentials("leader")]
        return self.start(*via, LEADER, *flags, *arguments, logs=logs, **options)
