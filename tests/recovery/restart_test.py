"""After a divergence the program starts again, and no client is refused."""

import json
import signal
import socket

import pytest

from tests import proc
from tests.harness import DIVERGED, MVXCTL, PATIENCE, PROBES, Bench, Job, eventually, unused_port
from tests.healing.load import ask, redis_command
from tests.healing.steering import Control
from tests.operations.port import Port
from tests.outputs import snippets
from tests.recovery.corruption import spoil

RESTART = ["--on-divergence", "restart"]
LEAK = (PROBES / "leak", "code", "write")

# It echoes, and lets its secret out when it is asked to. The test provides `open_sockets`.
SERVER = """
def serve(sockets):
    os.write(2, b"ready\\n")
    while True:
        for each in select.select(sockets, [], [])[0]:
            if each.type == socket.SOCK_DGRAM:
                word, peer = each.recvfrom(100)
                each.sendto(secret if word == b"leak" else word, peer)
            else:
                with each.accept()[0] as client:
                    word = client.recv(100)
                    client.send(secret if word == b"leak" else word)
            if word == b"end":
                sys.exit()
def bound(family, kind, address, *options):
    made = socket.socket(family, kind)
    for option in options:
        made.setsockopt(socket.SOL_SOCKET, option, 1)
    made.bind(address)
    if kind == socket.SOCK_STREAM:
        made.listen()
    return made
again = os.path.exists("started")
open("started", "w").close()
if again:
    pause("restarted")
"""


def connect(bench: Bench, family: int, kind: int, address: object) -> socket.socket:
    client = bench.enter_context(socket.socket(family, kind))
    client.settimeout(PATIENCE)
    client.connect(address)
    return client


def survives(bench: Bench, code: str, family: int, kind: int, address: object) -> Job:
    """Clients that come before the new program has bound its socket are served."""
    run = snippets.run(bench, RESTART, SERVER + code)
    snippets.await_pause(run, "ready")
    connect(bench, family, kind, address).send(b"leak")
    snippets.await_pause(run, "restarted")
    clients = [connect(bench, family, kind, address) for _ in range(8)]
    for client in clients:
        client.send(b"hello")
    run.feed("\n")
    assert [client.recv(100) for client in clients] == [b"hello"] * len(clients)
    connect(bench, family, kind, address).send(b"end")
    assert run.verified().report["restarts"] == 1
    return run


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_internet_socket_is_kept(bench: Bench, kind: int) -> None:
    address = ("127.0.0.1", unused_port())
    code = f"serve([bound(socket.AF_INET, {kind}, {address})])"
    survives(bench, code, socket.AF_INET, kind, address)


def test_each_socket_of_a_group_is_kept(bench: Bench) -> None:
    address = ("127.0.0.1", unused_port())
    code = f"serve([bound(socket.AF_INET, 1, {address}, socket.SO_REUSEPORT) for _ in range(3)])"
    survives(bench, code, socket.AF_INET, socket.SOCK_STREAM, address)


def test_unix_socket_outlasts_the_check_for_a_running_server(bench: Bench) -> None:
    code = """
if again:
    assert error_of(socket.socket(socket.AF_UNIX).connect, "s") == "ECONNREFUSED"
    os.unlink("./s")
serve([bound(socket.AF_UNIX, socket.SOCK_STREAM, "s")])
"""
    survives(bench, code, socket.AF_UNIX, socket.SOCK_STREAM, str(bench.work / "s"))


def test_unix_socket_is_kept_after_a_change_of_folder(bench: Bench) -> None:
    code = """
error_of(os.unlink, "s")
made = bound(socket.AF_UNIX, socket.SOCK_STREAM, "s")
os.chdir("/")
serve([made])
"""
    survives(bench, code, socket.AF_UNIX, socket.SOCK_STREAM, str(bench.work / "s"))


def test_server_that_first_tries_its_port(bench: Bench) -> None:
    port = unused_port()
    code = f"""
assert error_of(socket.socket().connect, ("127.0.0.1", {port})) == "ECONNREFUSED"
with socket.socket() as trial:
    trial.bind(("0.0.0.0", {port}))
serve([bound(socket.AF_INET, 1, ("0.0.0.0", {port}))])
"""
    survives(bench, code, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", port))


def test_kept_socket_has_the_options_of_the_new_one(bench: Bench) -> None:
    address = ("127.0.0.1", unused_port())
    code = f"""
made = bound(socket.AF_INET, 1, {address}, *[socket.SO_KEEPALIVE] * again)
options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE), (socket.SOL_TCP, socket.TCP_KEEPIDLE)]
usual = socket.socket().getsockopt(*options[1])
assert [made.getsockopt(*option) for option in options] == [again, usual]
made.setsockopt(*options[1], usual + 1)
serve([made])
"""
    survives(bench, code, socket.AF_INET, socket.SOCK_STREAM, address)


@pytest.mark.parametrize(
    "code",
    [
        """
import shutil
if again:
    shutil.rmtree("folder")
os.mkdir("folder")
made = bound(socket.AF_UNIX, socket.SOCK_STREAM, "folder/s")
""",
        """
made = bound(socket.AF_INET, socket.SOCK_DGRAM, ("0.0.0.0", 5353))
group = socket.inet_aton("239.1.2.3") + socket.inet_aton("127.0.0.1")
made.setsockopt(socket.SOL_IP, socket.IP_ADD_MEMBERSHIP, group)
""",
    ],
    ids=["folder", "multicast"],
)
def test_socket_that_cannot_be_kept_is_no_obstacle(bench: Bench, code: str) -> None:
    run = snippets.run(bench, RESTART, SERVER + code + "again or os.rmdir(secret)")
    assert "closed the program's earlier socket" in run.verified().stderr


def test_socket_is_kept_in_a_partial_run(bench: Bench) -> None:
    address = ("127.0.0.1", unused_port())
    code = f"""
made = bound(socket.AF_INET, 1, {address})
libc = ctypes.CDLL(None)
again or libc.dprintf(1, b"%p", libc.write)
made.accept()[0].send(b"hello")
"""
    run = snippets.run(bench, [*RESTART, "--partial=libc.so.6:dprintf"], SERVER + code)
    snippets.await_pause(run, "restarted")
    client = connect(bench, socket.AF_INET, socket.SOCK_STREAM, address)
    run.verified()
    assert client.recv(100) == b"hello"


def test_kept_socket_takes_the_flags_and_epoll_sets_of_the_new_one(bench: Bench) -> None:
    address = ("127.0.0.1", unused_port())
    code = f"""
made, watcher = socket.socket(), select.epoll()
made.setblocking(not again)
watcher.register(made, select.EPOLLIN)
made.bind({address})
made.listen()
assert not made.get_inheritable() and os.get_blocking(made.fileno()) != again
assert not again or watcher.poll() == [(made.fileno(), select.EPOLLIN)]
serve([made])
"""
    survives(bench, code, socket.AF_INET, socket.SOCK_STREAM, address)


def test_program_may_want_the_port_in_another_way(bench: Bench) -> None:
    port = unused_port()
    code = f"""
host = "0.0.0.0" if again else "127.0.0.1"
serve([bound(socket.AF_INET, 1, (host, {port}), socket.SO_REUSEADDR)])
"""
    run = snippets.run(bench, RESTART, SERVER + code)
    snippets.await_pause(run, "ready")
    connect(bench, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", port)).send(b"leak")
    snippets.await_pause(run, "restarted")
    run.feed("\n")
    run.until("the new socket", lambda: run.stderr.split().count("ready") == 2)
    connect(bench, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.2", port)).send(b"end")
    run.verified()


def test_redis_keeps_its_writes_and_its_operator(bench: Bench) -> None:
    port, control, metrics = unused_port(), Control(bench), Port()
    first, second = bench.follower(), bench.follower()
    server = redis_command(port, "--appendonly", "yes")
    run = bench.leader(*RESTART, control.flag, metrics.flag, *server, followers=[first])
    run.until_listening(port)
    eventually("Redis", lambda: ask(port, "set count 7") == b"+OK\r\n")
    control.add(second.address)
    control.remove(first.address)
    spoil(port, run)
    events = metrics.value("mvx_events_total")
    assert ask(port, "get key") == b""

    eventually("the data", lambda: ask(port, "get count") == b"$1\r\n7\r\n")
    assert [(each["address"], each["state"]) for each in control.followers()] == [
        (second.address, "checking")
    ]
    assert "Suspect:" in control.command("status").ends().stdout
    assert metrics.value("mvx_restarts_total") == metrics.value("mvx_divergences_total") == 1
    assert metrics.value("mvx_events_total") > events
    assert metrics.get("/healthz")[0] == 200
    assert (run.report["restarts"], run.report["divergence"]["syscall"]) == (1, "write")
    run.signal(signal.SIGTERM)
    assert "get key" in run.verified().report["divergence"]["suspect"]["input"]


@pytest.mark.parametrize("most", [0, 2])
def test_restarts_are_limited(bench: Bench, most: int) -> None:
    run = bench.leader(*RESTART, "--max-restarts", most, *LEAK)
    run.diverged()
    assert (run.report["restarts"], run.stdout) == (most, "")
    assert "--max-restarts" in run.report["error"]


@pytest.mark.parametrize(
    "flag", ["--threads=wall-of-clocks", "--policy=lockstep", "--diversity=full"]
)
def test_each_start_is_like_the_first(bench: Bench, flag: str) -> None:
    script = 'ulimit -n; ls /proc/self/fd; grep -E "^Sig(Blk|Ign)" /proc/self/status; exec "$@"'
    via = ("prlimit", "--nofile=500:")
    once = bench.leader(flag, "sh", "-c", script, "sh", "true", via=via).verified().stdout
    run = bench.leader(flag, *RESTART, "sh", "-c", script, "sh", *LEAK, via=via)
    assert run.ends(DIVERGED).stdout == once * 4


def test_many_restarts_leak_nothing(bench: Bench) -> None:
    code = """
count = len(os.listdir()) + 1
os.mkdir(str(count))
if count in (2, 12):
    pause(f"start-{count}")
os.rmdir(secret)
"""
    run = snippets.run(bench, [*RESTART, "--max-restarts=11"], code)
    snippets.await_pause(run, "start-2")
    before = len(proc.descriptors(run.pid)), len(proc.descendants(run.pid))
    run.feed("\n")
    snippets.await_pause(run, "start-12")
    eventually(
        "as much as before",
        lambda: (
            len(proc.descriptors(run.pid)) <= before[0]
            and len(proc.descendants(run.pid)) <= before[1]
        ),
    )
    run.diverged()


def test_programs_own_signal_bars_no_restart(bench: Bench) -> None:
    code = """
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.killpg(0, signal.SIGTERM)
os.rmdir(secret)
"""
    assert snippets.run(bench, RESTART, code).ends(DIVERGED).report["restarts"] == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT])
def test_program_that_was_told_to_end_is_not_restarted(bench: Bench, number: int) -> None:
    code = f"""
import signal
signal.signal({number:d}, lambda *_: os.rmdir(secret))
pause("ready")
"""
    run = snippets.run(bench, RESTART, code)
    snippets.await_pause(run, "ready")
    run.signal(number)
    run.until("the halt", lambda: "told to end" in run.stderr)
    assert run.ends(DIVERGED).report["restarts"] == 0


def test_file_that_could_not_be_undone_bars_a_restart(bench: Bench) -> None:
    code = """
log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
for _ in OFTEN:
    os.write(log, b"fine\\n")
pause("ready")
os.write(log, secret)
os.read(0, 1)
"""
    run, log = snippets.run(bench, RESTART, code), bench.work / "log"
    with snippets.unverified(run):
        eventually("the write", lambda: log.stat().st_size > 100)
        with log.open("a") as other:
            other.write("somebody else's line\n")
    assert "still holds unverified writes" in run.ends(DIVERGED).report["error"]


def test_restart_goes_on_without_a_follower_that_is_gone(bench: Bench) -> None:
    port, kept, gone = unused_port(), bench.follower(), bench.follower()
    run = bench.leader(*RESTART, "--min-followers=1", *redis_command(port), followers=[kept, gone])
    run.until_listening(port)
    gone.signal(signal.SIGTERM)
    gone.ends()
    spoil(port, run)
    assert ask(port, "get key") == b""
    assert ask(port, "ping") == b"+PONG\r\n"
    bench.follower(port=gone.port)
    run.until("the join", lambda: "has joined, as a copy" in run.stderr)


def test_recording_ends_with_the_first_divergence(bench: Bench) -> None:
    run = bench.leader(*RESTART, "--record", "run.mvx", *LEAK)
    run.diverged()
    assert run.stderr.count("recording ends") == 1
    bench.start(MVXCTL, "replay", "run.mvx").ends(DIVERGED)


def test_json_log_names_the_restart(bench: Bench) -> None:
    run = bench.leader(*RESTART, "--max-restarts=1", "--log-format=json", *LEAK).ends(DIVERGED)
    events = [json.loads(line).get("event") for line in run.stderr.splitlines()]
    assert list(filter(None, events)) == ["divergence", "restart", "divergence", "restart_refused"]
