"""What a service manager expects of a leader and of a follower."""

import signal
import socket

from tests.harness import PATIENCE, Bench, unused_port


def manager(bench: Bench) -> socket.socket:
    inbox = bench.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    inbox.bind(str(bench.work / "notify"))
    inbox.settimeout(PATIENCE)
    bench.environment["NOTIFY_SOCKET"] = inbox.getsockname()
    return inbox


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


def test_inherited_sockets_are_addressed_to_the_program(bench: Bench) -> None:
    via = ("sh", "-c", 'LISTEN_PID=$$ WATCHDOG_PID=1 exec "$@"', "sh")
    run = bench.leader("sh", "-c", "echo $$ $LISTEN_PID $WATCHDOG_PID", via=via).verified()
    own, sockets, watchdog = run.stdout.split()
    assert (sockets, watchdog) == (own, "1")
