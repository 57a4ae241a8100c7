"""A divergence names the client whose input came last before it, and its hints are true."""

import os
import signal
import socket

import pytest

from tests.harness import MVXCTL, PATIENCE, Bench, Job, eventually, unused_port
from tests.healing.load import ask, redis_command
from tests.outputs import snippets
from tests.recovery.corruption import spoil


def serve(
    bench: Bench, flags: list[str], code: str, kind: int = socket.SOCK_STREAM
) -> tuple[Job, int]:
    """The code gets `server`, which is bound already."""
    port = unused_port()
    start = f"""
server = socket.socket(type={kind})
server.bind(("127.0.0.1", {port}))
error_of(server.listen)
os.write(2, b"listening\\n")
"""
    run = snippets.run(bench, flags, start + code)
    snippets.await_pause(run, "listening")
    return run, port


def send(bench: Bench, port: int, data: bytes, kind: int = socket.SOCK_STREAM) -> socket.socket:
    client = bench.enter_context(socket.socket(type=kind))
    client.settimeout(PATIENCE)
    client.connect(("127.0.0.1", port))
    client.sendall(data)
    return client


def address_of(client: socket.socket) -> str:
    return "{}:{}".format(*client.getsockname())


def test_clients_that_came_later_are_not_blamed(bench: Bench, policy: str) -> None:
    """The leader runs ahead, and has used the same descriptor for others by then."""
    code = """
pause("ready")
for _ in range(60):
    with server.accept()[0] as client:
        word = client.recv(100)
        client.send(secret if word.startswith(b"leak") else word)
"""
    run, port = serve(bench, ["--policy", policy], code)
    clients = [send(bench, port, b"leak\x1b\xff" if i == 30 else b"%d" % i) for i in range(60)]
    run.feed("\n")
    expected = {"peer": address_of(clients[30]), "local": f"127.0.0.1:{port}"}
    assert run.diverged()["suspect"] == expected | {"input": r"leak\x1b\xff"}
    assert expected["peer"] in run.stderr


@pytest.mark.parametrize("after", ["pass", "client.close()"])
def test_server_that_reads_from_all_before_it_answers(bench: Bench, after: str) -> None:
    code = f"""
clients = [server.accept()[0] for _ in range(3)]
for client, word in [(client, client.recv(100)) for client in clients]:
    client.send(secret if word == b"leak" else word)
    {after}
os.read(0, 1)
"""
    run, port = serve(bench, [], code)
    clients = [send(bench, port, word) for word in (b"first", b"leak", b"last")]
    run.until("the halt", lambda: "was stopped" in run.stderr)
    divergence = run.diverged()
    assert divergence["suspect"]["peer"] == address_of(clients[2])
    assert f'{address_of(clients[1])}, who had sent "leak"' in divergence["hint"]


@pytest.mark.parametrize(
    "receive", ["server.recvfrom(100)", "server.recvmsg(100)[::3]"], ids=["recvfrom", "recvmsg"]
)
def test_sender_of_a_datagram(bench: Bench, policy: str, receive: str) -> None:
    code = f"""
while True:
    word, peer = {receive}
    server.sendto(secret if word == b"leak" else word, peer)
"""
    run, port = serve(bench, ["--policy", policy], code, socket.SOCK_DGRAM)
    for _ in range(30):
        send(bench, port, b"hello", socket.SOCK_DGRAM).recv(100)
    guilty = address_of(send(bench, port, b"leak", socket.SOCK_DGRAM))
    send(bench, port, b"later", socket.SOCK_DGRAM)
    expected = {"peer": guilty, "local": f"127.0.0.1:{port}", "input": "leak"}
    assert run.diverged()["suspect"] == expected


def test_request_that_was_read_in_pieces_by_a_thread(bench: Bench) -> None:
    code = """
import threading
def handle(client):
    line = b""
    while not line.endswith(b"\\n"):
        line += client.recv(1)
    client.send(b"hello")
    while not line.endswith(b"."):
        line += client.recv(1)
    client.send(secret)
    client.close()
threading.Thread(target=handle, args=server.accept()[:1]).start()
"""
    run, port = serve(bench, [], code)
    client = send(bench, port, b"first\nthe second request.")
    suspect = run.diverged()["suspect"]
    assert (suspect["peer"], suspect["input"]) == (address_of(client), "the second request.")


def test_long_input_shows_both_ends(bench: Bench) -> None:
    code = """
client = server.accept()[0]
client.recv(50_000, socket.MSG_WAITALL)
os.rmdir(secret)
"""
    run, port = serve(bench, [], code)
    send(bench, port, b"head" + b"x" * 49_992 + b"tail")
    shown = run.diverged()["suspect"]["input"]
    assert shown.startswith("headxx") and shown.endswith("xxtail") and len(shown) <= 1024


def test_unix_peer_is_named_by_its_process(bench: Bench) -> None:
    code = """
server = socket.socket(socket.AF_UNIX)
server.bind("s")
server.listen()
os.write(2, b"listening\\n")
client = server.accept()[0]
client.recv(100)
os.rmdir(secret)
"""
    run = snippets.run(bench, [], code)
    snippets.await_pause(run, "listening")
    client = bench.enter_context(socket.socket(socket.AF_UNIX))
    client.connect(str(bench.work / "s"))
    client.send(b"hi")
    assert run.diverged()["suspect"] == {
        "peer": f"process {os.getpid()}",
        "local": "s",
        "input": "hi",
    }


def test_program_without_clients_has_no_suspect(bench: Bench) -> None:
    code = "a, b = socket.socketpair(); a.send(b'own'); b.recv(10); os.rmdir(secret)"
    assert "suspect" not in snippets.run(bench, [], code).diverged()


def test_dump_shows_what_was_received_and_from_whom(bench: Bench) -> None:
    run, port = serve(bench, ["--record", "run.mvx"], "server.accept()[0].recv(100)")
    client = send(bench, port, b"hi\x1b")
    run.verified()
    lines = bench.run(MVXCTL, "dump", "run.mvx")
    assert f" from {address_of(client)}\n" in lines
    assert '= 3 "hi\\x1b"\n' in lines


def test_followers_that_agreed_are_named(bench: Bench) -> None:
    port, sound, faulty = unused_port(), bench.follower(), bench.follower()
    run = bench.leader("--on-divergence=alert", *redis_command(port), followers=[sound, faulty])
    run.until_listening(port)
    spoil(port, faulty)
    assert ask(port, "get key").startswith(b"$32")
    run.signal(signal.SIGTERM)
    divergence = run.ends().report["divergence"]
    assert (divergence["follower"], divergence["agreed"]) == (faulty.address, [sound.address])
    assert f"Follower {sound.address} agreed with the leader" in run.stderr


@pytest.mark.parametrize("reuse", ["", "data[:] = bytes(len(data))"], ids=["memory", "file"])
def test_offset_in_a_large_write_to_a_file(bench: Bench, reuse: str) -> None:
    code = f"""
data = bytearray(300_000) + secret
file = os.open("file", os.O_WRONLY | os.O_CREAT)
pause("ready")
os.write(file, data)
{reuse}
os.read(0, 1)
"""
    run = snippets.run(bench, [], code)
    with snippets.unverified(run):
        eventually("the write", lambda: (bench.work / "file").stat().st_size)
    assert 300_000 <= run.diverged()["offset"] < 300_024


def test_number_that_is_an_address_is_not_called_equal(bench: Bench) -> None:
    hint = snippets.run(bench, [], "os.lseek(0, int(secret), os.SEEK_SET)").diverged()["hint"]
    assert hint.startswith("Argument 2 is the address of") and "in both" not in hint


def test_program_is_named_as_it_was_started(bench: Bench) -> None:
    port = unused_port()
    run = bench.leader(*redis_command(port), followers=[bench.follower()])
    run.until_listening(port)
    spoil(port, run)
    ask(port, "get key")
    frames = " ".join(run.diverged()["variant"]["backtrace"])
    assert "redis-server" in frames and "redis-check" not in frames
