"""What a service manager expects of a leader and of a follower."""

import signal
import socket

import pytest

from tests.harness import FAILED, PATIENCE, Bench, unused_port

# Prints the address for notices, then sends each line of its input there, with ";" for a newline.
NOTIFIER = """
import os, socket, sys
address = os.environ["NOTIFY_SOCKET"]
print(address, flush=True)
sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
for line in sys.stdin:
    sender.sendto(line.replace(";", "\\n").encode(), "\\0" + address[1:])
"""


def manager(bench: Bench) -> socket.socket:
    inbox = bench.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    inbox.bind(str(bench.work / "notify"))
    inbox.settimeout(PATIENCE)
    bench.environment["NOTIFY_SOCKET"] = inbox.getsockname()
    return inbox


def lines_until(inbox: socket.socket, last: str) -> list[str]:
    """The lines of all notices up to the one that holds `last`."""
    text = ""
    while last not in text:
        text += inbox.recv(4096).decode()
    return text.splitlines()


def remaining_lines(inbox: socket.socket) -> list[str]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"END", inbox.getsockname())
    return lines_until(inbox, "END")[:-1]


def test_follower_says_when_it_is_ready_and_stopping(bench: Bench) -> None:
    inbox = manager(bench)
    daemon = bench.follower()
    assert inbox.recv(100) == b"READY=1"
    daemon.signal(signal.SIGTERM)
    assert inbox.recv(100) == b"STOPPING=1"
    daemon.ends()


def test_programs_own_notice_arrives(bench: Bench) -> None:
    inbox = manager(bench)
    flags = ("--bind", "127.0.0.1", "--port", unused_port(), "--supervised", "systemd")
    run = bench.leader("redis-server", *flags, "--save", "")
    assert any(b"READY=1" in inbox.recv(1000) for _ in range(10))
    run.signal(signal.SIGTERM)
    run.verified()


def test_leader_stays_the_main_process_and_adds_the_runs_health(bench: Bench) -> None:
    inbox = manager(bench)
    run = bench.leader("--ready", "program", "/usr/bin/python3", "-c", NOTIFIER)
    run.feed("MAINPID=1;STATUS=Loading;WATCHDOG=1\n")
    lines = lines_until(inbox, "WATCHDOG=1")
    assert not [line for line in lines if line.startswith(("MAINPID", "READY"))]
    status = "STATUS=Protected: 1 of 1 followers checking. Loading"
    assert status in lines or status in lines_until(inbox, status)
    run.feed("READY=1\n")
    assert "READY=1" in lines_until(inbox, "READY=1")
    run.verified()


def test_notice_of_a_stranger_is_ignored(bench: Bench) -> None:
    inbox = manager(bench)
    run = bench.leader("--ready", "program", "/usr/bin/python3", "-c", NOTIFIER)
    run.until_printed("\n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stranger:
        stranger.sendto(b"READY=1\nSTATUS=forged\n", "\0" + run.stdout.strip()[1:])
    run.feed("WATCHDOG=1\n")
    lines = lines_until(inbox, "WATCHDOG=1")
    assert not [line for line in lines if "READY" in line or "forged" in line]
    run.verified()


@pytest.mark.parametrize(
    ("when", "script", "status", "is_ready"),
    [
        ("started", "exit 1", 1, True),
        ("forked", "exec 3<&0; cat <&3 & exit 0", 0, True),
        ("forked", "exit 1", 1, False),
        ("program", "exit 0", 0, False),
    ],
)
def test_readiness(bench: Bench, when: str, script: str, status: int, is_ready: bool) -> None:
    inbox = manager(bench)
    run = bench.leader("--ready", when, "sh", "-c", script)
    lines = lines_until(inbox, "READY=1") if is_ready else []
    run.verified(status)
    assert (lines + remaining_lines(inbox)).count("READY=1") == is_ready


def test_leader_that_fails_is_never_ready_and_says_why(bench: Bench) -> None:
    inbox = manager(bench)
    flags = ("--followers", f"127.0.0.1:{unused_port()}", "--ready", "started")
    bench.leader(*flags, "--credentials", bench.work / "missing", "true").ends(FAILED)
    lines = remaining_lines(inbox)
    assert "READY=1" not in lines
    assert lines[-1].startswith("STATUS=") and "no usable credentials" in lines[-1]


@pytest.mark.parametrize(("stream", "prefix"), [("2", "<3>mvx-leader"), ("1", "mvx-leader")])
def test_priorities_go_only_to_the_journal(bench: Bench, stream: str, prefix: str) -> None:
    identity = f"$(stat -L -c %d:%i /proc/$$/fd/{stream})"
    via = ("sh", "-c", f'JOURNAL_STREAM={identity} exec "$@"', "sh")
    first, second = bench.leader("--wrong", via=via).ends(FAILED).stderr.splitlines()
    assert first.startswith(prefix)
    assert second.startswith("<3>") == first.startswith("<3>")


def test_daemon_that_has_nothing_to_do_counts_as_started(bench: Bench) -> None:
    inbox = manager(bench)
    bench.leader("--ready", "forked", "true").verified()
    assert any(b"READY=1" in inbox.recv(1000) for _ in range(10))


def test_inherited_sockets_are_addressed_to_the_program(bench: Bench) -> None:
    via = ("sh", "-c", 'LISTEN_PID=$$ WATCHDOG_PID=1 exec "$@"', "sh")
    run = bench.leader("sh", "-c", "echo $$ $LISTEN_PID $WATCHDOG_PID", via=via).verified()
    own, sockets, watchdog = run.stdout.split()
    assert (sockets, watchdog) == (own, "1")
