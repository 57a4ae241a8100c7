"""An interactive shell keeps its terminal and its job control."""

import os
import select
import termios

import pytest

from tests.harness import PATIENCE, Bench

PROMPT = "prompt> "
CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"


class Shell:
    """bash under mvx, on a pseudo-terminal that the test types into."""

    def __init__(self, bench: Bench, policy: str) -> None:
        self.terminal, inner = os.openpty()
        bench.callback(os.close, self.terminal)
        self._unread = ""
        # The job already leads a session, which opening the terminal gives a controlling one.
        attach = ["sh", "-c", 'exec "$@" <> "$0" >&0 2>&0', os.ttyname(inner)]
        environment = bench.environment | {"PS1": PROMPT, "TERM": "dumb"}
        self.run = bench.leader("--policy", policy, "bash", "--norc", via=attach, env=environment)
        bench.callback(os.close, inner)
        self.expect(PROMPT)

    def type(self, keys: str) -> None:
        os.write(self.terminal, keys.encode())

    def expect(self, text: str) -> str:
        """Reads past `text`, and returns what came before it."""
        while text not in self._unread:
            arrived = select.select([self.terminal], [], [], PATIENCE)[0]
            assert arrived, f"no {text!r} after {self._unread!r}"
            self._unread += os.read(self.terminal, 4096).decode(errors="replace")
        before, _, self._unread = self._unread.partition(text)
        return before

    def output_of(self, command: str) -> str:
        self.type(f"{command}\n")
        return self.expect(PROMPT).splitlines()[-1]

    def start_job(self) -> None:
        """Starts a job in the foreground, and sees that it reads the terminal."""
        self.type("sed s/^/got-/\n")
        self.talk_to_job()

    def talk_to_job(self) -> None:
        self.expect("\n")
        self.type("line\n")
        self.expect("got-line")


@pytest.fixture
def shell(bench: Bench, policy: str) -> Shell:
    return Shell(bench, policy)


def test_ctrl_c_ends_the_job_and_not_the_run(shell: Shell) -> None:
    shell.start_job()
    shell.type(CTRL_C)
    shell.expect(PROMPT)
    assert shell.output_of("echo $?") == "130"
    shell.type("exit 7\n")
    shell.run.verified(7)


def test_ctrl_z_stops_the_job_until_fg(shell: Shell) -> None:
    shell.start_job()
    shell.type(CTRL_Z)
    assert "Stopped" in shell.expect(PROMPT)
    shell.type("fg\n")
    shell.talk_to_job()
    shell.type(CTRL_D)
    shell.expect(PROMPT)
    shell.type("exit\n")
    shell.run.verified()


def test_new_size_reaches_the_shell(shell: Shell) -> None:
    termios.tcsetwinsize(shell.terminal, (41, 133))
    # The shell redraws its prompt at some point, so the prompt marks nothing here.
    shell.type("echo size $(stty size) end$?\n")
    assert "size 41 133" in shell.expect("end0")
    shell.type("exit\n")
    shell.run.verified()
