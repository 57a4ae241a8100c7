"""What a program learns of its own outputs, errors included, is what it learns natively."""

import os
import socket
import struct
import time

import pytest

from tests.harness import FAILED, PATIENCE, RUNFILES, Bench
from tests.outputs.snippets import Flags, await_pause, run, unverified

BOTH = pytest.mark.parametrize("flags", [None, []], ids=["native", "held"])


def udp_peer(bench: Bench) -> socket.socket:
    peer = bench.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    peer.bind(("127.0.0.1", 0))
    peer.settimeout(PATIENCE)
    return peer


def unix_peer(bench: Bench, kind: int) -> socket.socket:
    peer = bench.enter_context(socket.socket(socket.AF_UNIX, kind))
    # The folder's own path may be too long for an address.
    folder = os.open(bench.work, os.O_PATH)
    bench.callback(os.close, folder)
    peer.bind(f"/proc/self/fd/{folder}/peer")
    peer.settimeout(PATIENCE)
    return peer


@BOTH
@pytest.mark.parametrize(
    "size",
    [
        "os.fstat(1).st_size",
        "os.stat('/dev/stdout').st_size",
        "os.lseek(1, 0, os.SEEK_CUR)",
        "os.lseek(twin, 0, os.SEEK_END)",
        "len(os.pread(reader, 1000, 0))",
        "len(open('/dev/stdout', 'rb').read())",
        "os.sendfile(os.pipe()[1], reader, 0, 1000)",
    ],
)
def test_inherited_file_has_all_that_was_written(bench: Bench, flags: Flags, size: str) -> None:
    code = f"""
        twin, reader = os.dup(1), os.open("/dev/stdout", os.O_RDONLY)
        for round in OFTEN:
            os.write(1, b"a"), os.write(1, b"b")
            assert {size} == 2 * round + 2
    """
    assert run(bench, flags, code).ends().stdout == "ab" * 20


@BOTH
def test_append_mode_applies_only_to_later_writes(bench: Bench, flags: Flags) -> None:
    code = """
        os.ftruncate(1, 25)
        for _ in OFTEN: os.write(1, b"a")
        fcntl.fcntl(1, fcntl.F_SETFL, os.O_APPEND), os.write(1, b"b")
    """
    assert run(bench, flags, code).ends().stdout == "a" * 20 + "\0" * 5 + "b"


@BOTH
def test_overwrite_leaves_a_lease_alone(bench: Bench, flags: Flags) -> None:
    code = """
        fd = os.open("leased", os.O_WRONLY | os.O_CREAT)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        for _ in OFTEN: os.pwrite(fd, b"a", 0)
    """
    run(bench, flags, code).ends()


@BOTH
def test_limit_on_file_size_fails_the_write_that_meets_it(bench: Bench, flags: Flags) -> None:
    code = """
        for _ in OFTEN: os.write(1, b"a")
        resource.setrlimit(resource.RLIMIT_FSIZE, (25, 25))
        assert os.write(1, b"b" * 10) == 5 and error_of(os.write, 1, b"c") == "EFBIG"
    """
    assert run(bench, flags, code).ends().stdout == "a" * 20 + "b" * 5


SMALL_DISK = 'mkdir disk; mount -t tmpfs -o size=$0 none disk; exec "$@" >disk/out'


@BOTH
def test_full_disk_fails_the_write_that_meets_it(bench: Bench, flags: Flags) -> None:
    code = """
        written = 0
        while not error_of(os.write, 1, bytes(4096)): written += 4096
        assert written == os.fstat(1).st_size == 20 << 20
    """
    run(bench, flags, code, via=["unshare", "-rm", "sh", "-c", SMALL_DISK, "20m"]).ends()


def test_output_that_a_disk_refuses_later_fails_the_run(bench: Bench) -> None:
    code = """
        for _ in OFTEN: os.write(1, bytes(4096))
        filler = os.open("disk/filler", os.O_WRONLY | os.O_CREAT)
        while not error_of(os.write, filler, bytes(1 << 16)): pass
        os.write(1, bytes(4096))
    """
    job = run(bench, [], code, via=["unshare", "-rm", "sh", "-c", SMALL_DISK, "20m"]).ends(FAILED)
    assert "disk/out: No space left" in job.report["error"]
    assert job.report["error"] in job.stderr


@BOTH
def test_datagram_fails_at_its_own_call(bench: Bench, flags: Flags) -> None:
    peer = udp_peer(bench)
    code = f"""
        udp, good = socket.socket(type=socket.SOCK_DGRAM), {peer.getsockname()}
        no_interface = [(socket.SOL_IP, 8, struct.pack("i8x", 9999))]
        for _ in OFTEN:
            udp.sendto(b"a", good), udp.sendmsg([b"b"], [], 0, good)
            assert error_of(udp.sendto, bytes(65_508), good) == "EMSGSIZE"
            assert error_of(udp.sendto, b"x", (good[0], 0)) == "EINVAL"
            assert error_of(udp.sendto, b"x", ("127.255.255.255", good[1])) == "EACCES"
            assert error_of(udp.sendmsg, [b"x"], no_interface, 0, good) == "ENODEV"
            assert error_of(udp.send, b"x") == "EDESTADDRREQ"
            udp.sendto(b"c", socket.MSG_MORE, good), udp.sendto(b"d", good)
    """
    run(bench, flags, code).ends()
    assert [peer.recv(10) for _ in range(60)] == [b"a", b"b", b"cd"] * 20


@BOTH
def test_full_receiver_keeps_no_process_from_exiting(bench: Bench, flags: Flags) -> None:
    unix_peer(bench, socket.SOCK_DGRAM)
    code = """
        import _thread
        if child := os.fork():
            os.waitpid(child, 0)
            pause("gone")
        log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        log.connect("peer")
        _thread.start_new_thread(lambda: [log.send(b"line") for _ in range(100_000)], ())
        time.sleep(0.5)
        os._exit(0)
    """
    job = run(bench, flags, code)
    await_pause(job, "gone")
    assert job.complaints == "gone\n"


@BOTH
def test_option_applies_only_to_later_datagrams(bench: Bench, flags: Flags) -> None:
    peer = udp_peer(bench)
    peer.setsockopt(socket.SOL_IP, socket.IP_RECVTOS, 1)
    code = f"""
        udp = socket.socket(type=socket.SOCK_DGRAM)
        for round in OFTEN:
            udp.setsockopt(socket.SOL_IP, socket.IP_TOS, 4 * round)
            for _ in range(3): udp.sendto(bytes([4 * round]), {peer.getsockname()})
    """
    run(bench, flags, code).ends()
    for _ in range(60):
        data, ((_, _, service),), _, _ = peer.recvmsg(1, 64)
        assert service == data


@BOTH
@pytest.mark.parametrize(
    ("kind", "error"),
    [
        (socket.SOCK_STREAM, "EPIPE"),
        (socket.SOCK_SEQPACKET, "EPIPE"),
        (socket.SOCK_DGRAM, "ECONNREFUSED"),
    ],
)
def test_first_send_after_the_peer_has_left_fails(
    bench: Bench, flags: Flags, kind: int, error: str
) -> None:
    peer = unix_peer(bench, kind)
    if kind != socket.SOCK_DGRAM:
        peer.listen()
    code = f"""
        unix = socket.socket(socket.AF_UNIX, {int(kind)})
        unix.connect("peer")
        for _ in OFTEN: unix.send(b"x"), time.sleep(0)
        pause("ready")
        time.sleep(0.1)
        assert error_of(unix.send, b"x") == "{error}"
    """
    job = run(bench, flags, code)
    with peer if kind == socket.SOCK_DGRAM else peer.accept()[0] as source:
        assert [source.recv(1) for _ in range(20)] == [b"x"] * 20
    job.feed("\n")
    job.ends()


@BOTH
@pytest.mark.parametrize(
    "ends",
    [
        "os.mkfifo('f'); r = os.open('f', os.O_NONBLOCK); w = os.open('f', os.O_WRONLY)",
        "r, w = (s.detach() for s in socket.socketpair(type=socket.SOCK_DGRAM))",
        "l = socket.create_server('s', family=socket.AF_UNIX); c = socket.socket(socket.AF_UNIX);"
        "c.connect('s'); r, w = c.detach(), l.accept()[0].detach()",
        "s, c = (socket.socket(type=socket.SOCK_DGRAM) for _ in 'sc'); s.bind(('127.0.0.1', 0));"
        "c.connect(s.getsockname()); r, w = s.detach(), c.detach()",
        "s, c = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in 'sc'); s.bind('s');"
        "c.connect('s'); r, w = s.detach(), c.detach()",
    ],
    ids=["fifo", "datagram-pair", "unix", "udp", "unix-datagram"],
)
def test_program_finds_what_it_has_sent_to_itself(bench: Bench, flags: Flags, ends: str) -> None:
    code = f"""
        {ends}
        for _ in OFTEN:
            os.write(w, b"x")
            assert select.select([r], [], [], 0)[0] and os.read(r, 9) == b"x"
    """
    run(bench, flags, code).ends()


@BOTH
def test_threads_that_follow_each_other_all_write(bench: Bench, flags: Flags) -> None:
    code = """
        import threading
        for _ in OFTEN:
            thread = threading.Thread(target=lambda: [os.write(1, b"x") for _ in OFTEN])
            thread.start(), thread.join(), time.sleep(0.002)
    """
    assert run(bench, flags, code).ends().stdout == "x" * 400


def test_descriptor_can_be_replaced_while_another_thread_writes(bench: Bench) -> None:
    job = bench.leader("--threads=wall-of-clocks", RUNFILES / "tests/outputs/rotate")
    assert job.verified().stdout == "line\n" * 30_000


@BOTH
def test_full_receiver_refuses_a_sender_that_does_not_wait(bench: Bench, flags: Flags) -> None:
    peer = unix_peer(bench, socket.SOCK_DGRAM)
    code = """
        unix, sent = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), 1
        unix.sendto(b"x", "peer")
        while not error_of(unix.sendto, b"x", socket.MSG_DONTWAIT, "peer"): sent += 1
        print(sent)
    """
    sent = int(run(bench, flags, code).ends().stdout)
    assert [peer.recv(9) for _ in range(sent)] == [b"x"] * sent


@BOTH
def test_writer_gets_no_further_ahead_than_the_pipe_lets_it(bench: Bench, flags: Flags) -> None:
    reader, writer = os.pipe()
    code = f"for _ in range(100): os.write({writer}, bytes(4096))\nos.mkdir('done')"
    job = run(bench, flags, code, pass_fds=[writer])
    os.close(writer)
    with open(reader, "rb", buffering=0) as output:
        taken = 0
        while taken < 80 * 4096:
            taken += len(output.read(4096))
        time.sleep(0.2)
        assert not (bench.work / "done").exists()
        assert taken + len(output.readall()) == 100 * 4096
    job.ends()


@BOTH
def test_first_send_after_a_reset_fails(bench: Bench, flags: Flags) -> None:
    listener = bench.enter_context(socket.create_server(("127.0.0.1", 0)))
    client = socket.create_connection(listener.getsockname(), PATIENCE)
    code = f"""
        peer, _ = socket.socket(fileno={listener.fileno()}).accept()
        for _ in OFTEN: peer.send(b"x")
        pause("ready")
        assert error_of(peer.send, b"x") == "ECONNRESET"
    """
    job = run(bench, flags, code, pass_fds=[listener.fileno()])
    with client, client.makefile("rb") as replies:
        assert replies.read(20) == b"x" * 20
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    job.feed("\n")
    job.ends()


@BOTH
def test_reader_may_wait_for_the_end_of_the_run(bench: Bench, flags: Flags) -> None:
    reader, writer = os.pipe()
    code = f"for _ in range(64): os.write({writer}, bytes(1024)), time.sleep(0.001)"
    job = run(bench, flags, code, pass_fds=[writer])
    os.close(writer)
    job.ends()
    with open(reader, "rb") as output:
        assert output.read() == bytes(64 << 10)


@BOTH
def test_lines_of_two_writers_are_not_mixed(bench: Bench, flags: Flags) -> None:
    reader, writer = os.pipe()
    lines = [letter * 999 + b"\n" for letter in (b"a", b"b")]
    jobs = [
        run(bench, each, f"for _ in range(2000): os.write({writer}, {line!r})", pass_fds=[writer])
        for each, line in zip((flags, []), lines, strict=True)
    ]
    os.close(writer)
    with open(reader, "rb", buffering=1000) as output:
        assert sorted(output) == sorted(lines * 2000)
    for job in jobs:
        job.ends()


def test_late_greeting_does_not_destroy_an_upload(bench: Bench) -> None:
    listener = bench.enter_context(socket.create_server(("127.0.0.1", 0)))
    client = bench.enter_context(socket.create_connection(listener.getsockname()))
    code = f"""
        peer, _ = socket.socket(fileno={listener.fileno()}).accept()
        pause("ready")
        peer.send(b"greeting")
        pause("greeted")
        print(sum(map(len, iter(lambda: peer.recv(1 << 14), b""))))
    """
    job = run(bench, [], code, pass_fds=[listener.fileno()])
    with unverified(job):
        # All of it is in the client's kernel, and none of the greeting has come.
        uploaded = client.send(bytes(1 << 23), socket.MSG_DONTWAIT)
        client.close()
    await_pause(job, "greeted")
    job.feed("\n")
    assert job.verified().stdout == f"{uploaded}\n"


@BOTH
def test_close_lingers_after_held_bytes(bench: Bench, flags: Flags) -> None:
    listener = bench.enter_context(socket.create_server(("127.0.0.1", 0)))
    client = bench.enter_context(socket.create_connection(listener.getsockname()))
    code = f"""
        peer, _ = socket.socket(fileno={listener.fileno()}).accept()
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, {struct.pack("ii", 1, 60)!r})
        for _ in OFTEN: peer.send(b"x")
        peer.close()
        os.write(os.open("closed", os.O_WRONLY | os.O_CREAT), b"yes")
    """
    job = run(bench, flags, code, pass_fds=[listener.fileno()])
    job.until("the close", (bench.work / "closed").exists)
    assert client.recv(100, socket.MSG_DONTWAIT) == b"x" * 20
    job.ends()


@BOTH
def test_dup2_that_fails_leaves_the_socket_in_its_epoll_set(bench: Bench, flags: Flags) -> None:
    listener = bench.enter_context(socket.create_server(("127.0.0.1", 0)))
    code = f"""
    peer, watcher = socket.create_connection({listener.getsockname()}), select.epoll()
    watcher.register(peer, select.EPOLLOUT)
    for _ in OFTEN:
        peer.send(b"held")
        assert error_of(os.dup2, 999, peer.fileno()) == "EBADF"
        assert watcher.poll(0)
    """
    run(bench, flags, code).ends()
