"""An operator reaches a run through --control, and the program does not."""

import json
import os
import shutil
import signal
import socket
import stat
from pathlib import Path

import pytest

from tests import proc
from tests.harness import FAILED, FOLLOWER, LEADER, MVXCTL, PATIENCE, Bench, Job, eventually
from tests.operations.port import Port

CONTROL = ("--control", "control.sock")


def running(bench: Bench, *flags, **options) -> Job:
    run = bench.leader(*flags, "cat", **options)
    run.feed("started\n")
    run.until_printed("started")
    return run


def status(bench: Bench, path="control.sock"):
    return json.loads(bench.run(MVXCTL, "status", "--control", path, "--json"))


def refusal(bench: Bench, *words) -> str:
    return bench.start(MVXCTL, *words).ends(FAILED).stderr


def servers(run: Job) -> list[int]:
    def serves(pid):
        try:
            return b"serve-control" in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return False

    return list(filter(serves, proc.descendants(run.pid)))


def test_status_has_the_reports_fields_but_no_outcome(bench):
    run = running(bench, *CONTROL, "--name=shop")
    live = eventually("the counts", lambda: (now := status(bench))["events"] and now)
    table = bench.run(MVXCTL, "status", *CONTROL)
    report = run.verified().report
    assert set(report) - set(live) == {"outcome", "exit_status", "ended"}
    assert all(live[field] == report[field] for field in ("name", "host", "command", "started"))
    assert (live["phase"], live["followers"][0]["state"]) == ("running", "checking")
    assert "shop" in table and ["local-1", "local", "checking"] in [
        line.split()[:3] for line in table.splitlines()
    ]


def test_status_works_while_the_leader_waits_for_a_follower(bench):
    daemon = bench.follower()
    daemon.signal(signal.SIGSTOP)
    run = bench.leader(*CONTROL, "--follower-timeout=5m", "true", followers=[daemon])
    run.until("the socket", (bench.work / "control.sock").exists)
    live = status(bench)
    assert live["phase"] == "starting"
    assert [(f["address"], f["state"]) for f in live["followers"]] == [(daemon.address, "joining")]
    assert "has not started" in refusal(bench, "follower", "remove", *CONTROL, daemon.address)
    daemon.signal(signal.SIGCONT)
    run.verified()


def test_status_shows_a_divergence_that_the_run_outlives(bench):
    code = "import ctypes; print(ctypes.cast(ctypes.CDLL(None).puts, ctypes.c_void_p)); input()"
    flags = (*CONTROL, "--on-divergence=alert", "--min-followers=0")
    run = bench.leader(*flags, "/usr/bin/python3", "-uc", code)
    run.until_printed("c_void_p")
    found = eventually("the divergence", lambda: status(bench).get("divergence"))
    assert (found["follower"], found["syscall"]) == ("local-1", "write")
    assert "diverged at" in bench.run(MVXCTL, "status", *CONTROL)


def test_replacing_a_follower_shows_everywhere_and_is_no_fault(bench):
    port, old, new = Port(), bench.follower(), bench.follower()
    run = running(bench, *CONTROL, port.flag, followers=[old])
    assert "--min-followers" in refusal(bench, "follower", "remove", *CONTROL, old.address)
    for verb, daemon in (("add", new), ("remove", old)):
        bench.run(MVXCTL, "follower", verb, *CONTROL, daemon.address)
    eventually("the removal", lambda: status(bench)["followers"][0]["state"] == "removed")
    assert port.get("/healthz") == (200, "Protected: 1 of 1 followers checking.\n")
    assert port.value("mvx_follower_up") == port.value("mvx_followers_checking") == 1
    assert port.value("mvx_follower_joins_total") == 2
    assert port.value("mvx_follower_losses_total") == 0
    followers = run.ends().report["followers"]
    assert [(f["state"], f["joins"]) for f in followers] == [("removed", 1), ("verified", 1)]


def test_leader_neither_loads_the_library_nor_leaks_a_descriptor(bench):
    run = running(bench, *CONTROL)
    assert "libgrpc" not in Path(f"/proc/{run.pid}/maps").read_text()
    listing = ("ls", "/proc/self/fd")
    other = bench.leader("--control=other.sock", *listing)
    assert other.verified().stdout == bench.run(*listing)


@pytest.mark.parametrize("path", ["control.sock", "./a b", "f" * 200 + "/" + "s" * 200])
def test_socket_is_private_and_lasts_as_long_as_the_run(bench, path):
    file = bench.work / path
    file.parent.mkdir(exist_ok=True)
    run = running(bench, "--control", path, umask=0)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert status(bench, path)["name"] == status(bench, file)["name"] == "cat"
    assert run.verified().stderr == ""
    assert not list(file.parent.iterdir())
    assert path in refusal(bench, "status", "--control", path)


def test_socket_of_a_killed_leader_is_replaced(bench):
    run = running(bench, *CONTROL)
    run.signal(signal.SIGKILL)
    run.ends(-signal.SIGKILL)
    eventually("its end", lambda: "nothing listens" in refusal(bench, "status", *CONTROL))
    running(bench, *CONTROL, "--name=second")
    assert status(bench)["name"] == "second"


def test_socket_of_a_live_leader_is_left_alone(bench):
    running(bench, *CONTROL, "--name=first")
    assert "another process listens" in bench.leader(*CONTROL, "true").ends(FAILED).report["error"]
    assert status(bench)["name"] == "first"


def test_socket_that_has_been_replaced_is_not_removed(bench):
    first = running(bench, *CONTROL)
    (bench.work / "control.sock").unlink()
    running(bench, *CONTROL, "--name=second")
    first.verified()
    assert status(bench)["name"] == "second"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("file", "not a socket"),
        ("link", "not a socket"),
        (".", "not a socket"),
        ("./", "not a socket"),
        ("missing/control.sock", "existing folder"),
        ("s" * 300, "too long"),
    ],
)
def test_unusable_path_fails_the_start(bench, path, cause):
    (bench.work / "file").write_text("kept")
    (bench.work / "link").symlink_to("nowhere")
    run = bench.leader("--control", path, "touch", "ran").ends(FAILED)
    assert path in run.stderr and cause in run.report["error"]
    assert sorted(os.listdir(bench.work)) == ["file", "link"]
    assert (bench.work / "file").read_text() == "kept"


@pytest.mark.parametrize("mvxctl", [None, "/bin/false"])
def test_start_fails_without_a_working_mvxctl(bench, mvxctl):
    folder = bench.new_folder()
    for program in (LEADER, FOLLOWER):
        shutil.copy(program, folder)
    if mvxctl:
        shutil.copy(mvxctl, folder / "mvxctl")
    assert (
        "Install mvxctl" in bench.start(folder / LEADER.name, *CONTROL, "true").ends(FAILED).stderr
    )
    assert not os.listdir(bench.work)


KNOCK = """
import os, socket, threading
def connect():
    s.connect("control.sock")
def listen():
    try:
        s.sendall(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n")
        print(len(s.recv(99)), flush=True)
    except ConnectionError:
        print(0, flush=True)
s = socket.socket(socket.AF_UNIX)
"""


@pytest.mark.parametrize(
    "how",
    [
        "connect(); listen()",
        "threading.Thread(target=lambda: (connect(), listen())).start()",
        "os.wait() if os.fork() else (connect(), listen())",
    ],
    ids=["process", "thread", "child"],
)
def test_program_gets_no_byte(bench, how):
    run = bench.leader(*CONTROL, "/usr/bin/python3", "-c", KNOCK + how)
    assert run.verified().stdout == "0\n"


def test_program_gets_no_byte_from_a_pid_namespace_of_its_own(bench):
    knock = ("/usr/bin/python3", "-c", KNOCK + "print(os.getpid()); connect(); listen()")
    run = bench.leader(*CONTROL, "unshare", "--user", "--pid", "--fork", *knock)
    assert run.verified().stdout == "1\n0\n"


def test_operator_outside_the_leaders_pid_namespace_is_served(bench):
    running(bench, *CONTROL, via=["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"])
    assert status(bench)["phase"] == "running"


def test_program_gets_no_byte_through_a_child_that_has_ended(bench):
    how = """
print("ready", flush=True); input()
if os.fork() == 0:
    connect(); os._exit(0)
os.wait(); print("connected", flush=True); listen()"""
    run = bench.leader(*CONTROL, "/usr/bin/python3", "-c", KNOCK + how)
    run.until_printed("ready")
    [server] = servers(run)
    os.kill(server, signal.SIGSTOP)
    run.feed("\n")
    run.until_printed("connected")
    os.kill(server, signal.SIGCONT)
    assert run.verified().stdout == "ready\nconnected\n0\n"


def test_operator_is_warned_of_the_programs_attempt(bench):
    run = bench.leader(*CONTROL, "/usr/bin/python3", "-c", KNOCK + "connect(); listen(); input()")
    run.until("the warning", lambda: "from the program itself" in run.stderr)


def test_stalled_peers_make_room_for_the_operator(bench, monkeypatch):
    running(bench, *CONTROL)
    monkeypatch.chdir(bench.work)
    crowd = [bench.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(200)]
    for peer in crowd:
        peer.connect("control.sock")
    assert status(bench)["phase"] == "running"
    for peer in crowd[:-32]:
        peer.settimeout(PATIENCE)
        while peer.recv(4096):
            pass


def test_server_is_started_again_until_it_keeps_dying(bench):
    run = running(bench, *CONTROL)
    for deaths in range(1, 6):
        assert status(bench)["phase"] == "running"
        os.kill(servers(run)[0], signal.SIGKILL)
        run.until("the warning", lambda n=deaths: run.stderr.count("has lost its server") == n)
    assert "no such file" in refusal(bench, "status", *CONTROL)
    assert "goes on without it" in run.verified().stderr


def test_commands_give_up_on_a_stopped_leader(bench):
    runs = [running(bench, "--control", name) for name in ("leader.sock", "server.sock")]
    stopped = [runs[0].pid, *servers(runs[1])]
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
        eventually("the stop", lambda p=pid: ") T " in Path(f"/proc/{p}/stat").read_text())
    commands = [
        bench.start(MVXCTL, *words, "--control", name)
        for name in ("leader.sock", "server.sock")
        for words in (["status"], ["follower", "remove", "local-1"])
    ]
    for command in commands:
        assert "does not answer" in command.ends(FAILED).stderr
    for pid in stopped:
        os.kill(pid, signal.SIGCONT)
    for run in runs:
        run.verified()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["status"], "--control"),
        (["status", *CONTROL, "extra"], "unexpected extra"),
        (["status", "--control", "."], "not a socket"),
        (["follower", *CONTROL, "hostC"], "add or remove"),
        (["follower", "add", *CONTROL], "one follower"),
        (["follower", "add", *CONTROL, "hostC"], "control.sock"),
        (["serve-control"], "only mvx itself"),
    ],
)
def test_mistake_is_explained(bench, words, cause):
    assert cause in refusal(bench, *words)
