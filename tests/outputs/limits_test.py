"""No client can harm the others through what the monitor holds for it."""

import socket

import pytest

from tests.harness import PATIENCE, Bench, Job
from tests.outputs.snippets import await_pause, run


def serve(bench: Bench, code: str, *flags: str, via: tuple[str, ...] = ()) -> tuple[Job, tuple]:
    listener = bench.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1000))
    opening = f"\n        listener = socket.socket(fileno={listener.fileno()})"
    job = run(bench, flags, opening + code, via=via, pass_fds=[listener.fileno()])
    return job, listener.getsockname()


def connect(bench: Bench, address: tuple) -> socket.socket:
    return bench.enter_context(socket.create_connection(address, PATIENCE))


@pytest.mark.parametrize("flag", ["--outputs=held", "--outputs=direct", "--policy=lockstep"])
@pytest.mark.parametrize("send", ["peer.send(rest)", "peer.sendmsg([rest[:9], rest[9:]])"])
def test_only_what_the_socket_takes_of_a_long_send_is_compared(
    bench: Bench, flag: str, send: str
) -> None:
    # The variants differ in the last bytes, which the program offers at each call.
    code = f"""
        peer, _ = listener.accept()
        peer.setblocking(False)
        edges = select.epoll()
        edges.register(peer, select.EPOLLOUT | select.EPOLLET)
        rest = memoryview(bytes(range(256)) * (1 << 18) + secret)
        while edges.poll():
            try:
                rest = rest[{send}:]
            except BlockingIOError:
                pass
    """
    job, address = serve(bench, code, flag)
    client = connect(bench, address)
    received = bytearray()
    with pytest.raises(ConnectionResetError):  # noqa: PT012
        while piece := client.recv(1 << 20):
            received += piece
    job.diverged()
    assert len(received) > 48 << 20
    # Only direct outputs let the last bytes through.
    assert (bytes(range(256)) * (1 << 18)).startswith(received[: 64 << 20])
    assert len(received) <= 64 << 20 or flag == "--outputs=direct"


def test_stalled_readers_do_not_make_other_replies_wait(bench: Bench) -> None:
    code = """
        stalled = [listener.accept()[0] for _ in range(100)]
        for peer in stalled:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 15)
            while not error_of(peer.send, bytes(1 << 16), socket.MSG_DONTWAIT): pass
        peer, _ = listener.accept()
        while peer.recv(1): peer.send(b"x")
    """

    def waits(requests: int) -> int:
        job, address = serve(bench, code)
        client = [connect(bench, address) for _ in range(101)][-1]
        for _ in range(requests):
            client.send(b"?")
            assert client.recv(1) == b"x"
        client.close()
        return job.verified().report["calls"]["lockstep"]

    assert waits(2000) - waits(0) < 500


def test_run_ends_without_waiting_for_a_slow_reader_who_then_gets_all(bench: Bench) -> None:
    code = """
        peer, sent = listener.accept()[0], 0
        peer.setblocking(False)
        try:
            while True: sent += peer.send(bytes(5000))
        except BlockingIOError:
            print(sent)
    """
    job, address = serve(bench, code)
    client = connect(bench, address)
    sent = int(job.verified().stdout)
    assert len(client.makefile("rb").read()) == sent


def test_clients_cannot_use_up_the_monitors_descriptors(bench: Bench) -> None:
    code = """
        peers = [listener.accept()[0] for _ in range(230)]
        for _ in range(3):
            for peer in peers: peer.send(b"x")
        pause("ready")
        if os.fork() == 0: os.execv("/bin/true", ["true"])
        assert os.wait()[1] == 0
    """
    job, address = serve(bench, code, via=("prlimit", "--nofile=256:256"))
    clients = [connect(bench, address) for _ in range(230)]
    await_pause(job, "ready")
    job.feed("\n")
    job.verified()
    assert {client.makefile("rb").read() for client in clients} == {b"xxx"}


def test_fork_fails_cleanly_when_the_monitor_is_out_of_descriptors(bench: Bench) -> None:
    code = """
        gate, opener = os.pipe()
        def spawn():
            if os.fork() == 0:
                os.close(opener), os.read(gate, 1), os._exit(0)
        while not (error := error_of(spawn)): pass
        os.close(opener)
        while not error_of(os.wait): pass
        assert error == "EAGAIN"
    """
    job = run(bench, [], code, via=("prlimit", "--nofile=256:256")).verified()
    assert "out of descriptors" in job.stderr
