"""Held outputs wait for the followers, and are otherwise indistinguishable from native ones."""

import enum
import random
import select
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.detection.servers import Flags, connect, follower_stopped, launch, listen, read_to_end
from tests.harness import Bench, Job

# As in sender.c.
DATA_SIZE = 1 << 20
MAX_STEPS = 64
Way = enum.IntEnum("Way", "WRITE WRITEV SEND SENDMSG SENDFILE SENDFILE_HERE SPLICE", start=0)
Ending = enum.IntEnum("Ending", "CLOSE SHUTDOWN REPEAT", start=0)

DATA = random.Random(0).randbytes(DATA_SIZE)

Step = tuple[Way, int, int]


def plan(number: int, send_buffer: int, ending: Ending, steps: list[Step]) -> bytes:
    words = [number, send_buffer, ending, len(steps), *(each for step in steps for each in step)]
    return struct.pack(f"{len(words)}I{12 * (MAX_STEPS - len(steps))}x", *words)


def stream(steps: list[Step]) -> bytes:
    return b"".join(DATA[offset : offset + size] for _, offset, size in steps)


def reset(client: socket.socket) -> None:
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def random_step(chance: random.Random) -> Step:
    # Some fit the agent's records, some only the queue, and a few not even that.
    (limit,) = chance.choices([16, 2000, 100_000, 300_000, 800_000], [8, 12, 8, 2, 1])
    size = chance.randint(1, limit)
    return chance.choice(list(Way)), chance.randrange(DATA_SIZE - size), size


class Client:
    """Asks for a random stream, and checks what it gets."""

    def __init__(self, bench: Bench, listener: socket.socket, number: int, seed: int) -> None:
        self._chance = chance = random.Random(f"{seed} {number}")
        self._number = number
        self.ending = Ending(number % len(Ending))
        steps = [random_step(chance) for _ in range(chance.randint(20, MAX_STEPS))]
        self._expected = stream(steps)
        # Much smaller buffers than these make loopback TCP itself crawl.
        self._socket = connect(bench, listener, chance.choice([1 << 17, 1 << 20]))
        self._socket.sendall(plan(number, chance.choice([1 << 17, 1 << 20]), self.ending, steps))

    def check(self) -> None:
        chance, resets = self._chance, self.ending == Ending.REPEAT
        wanted = chance.randrange(len(self._expected)) if resets else len(self._expected) + 1
        pauses = chance.choice([0, 0.3])
        received = bytearray()
        while len(received) < wanted:
            piece = self._socket.recv(min(chance.randint(1, 60_000), wanted - len(received)))
            if not piece:
                break
            received += piece
            if chance.random() < pauses:
                time.sleep(0.002)
        if resets:
            reset(self._socket)
        self._socket.close()
        expected = self._expected[:wanted]
        same = received == expected  # A comparison that pytest would take minutes to explain.
        assert same, f"client {self._number} got {len(received)} bytes for {len(expected)}"


def start_sender(bench: Bench, flags: Flags, mode: str, clients: int) -> tuple[Job, socket.socket]:
    (bench.work / "data").write_bytes(DATA)
    listener = listen(bench)
    fd = listener.fileno()
    return launch(bench, flags, "sender", mode, fd, clients, fd=fd), listener


@pytest.mark.parametrize("mode", ["blocking", "edge"])
@pytest.mark.parametrize(
    ("flags", "seed"),
    [(None, 1), ([], 1), ([], 2), ([], 3), (["--max-lag=64KiB"], 4), (["--policy=lockstep"], 5)],
    ids=str,
)
def test_clients_get_the_native_stream(bench: Bench, mode: str, flags: Flags, seed: int) -> None:
    count = 7
    job, listener = start_sender(bench, flags, mode, count)
    clients = [Client(bench, listener, number, seed) for number in range(count)]
    # This one reads nothing until all others are done, so it must not hold them up. Its connection
    # stays open meanwhile, as it ends with a shutdown.
    idle = clients[Ending.SHUTDOWN]
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(Client.check, [client for client in clients if client is not idle]))
    idle.check()

    (job.ends if flags is None else job.verified)()
    endings = dict(line.split() for line in (bench.work / "log").read_text().splitlines())
    for number, client in enumerate(clients):
        allowed = {"ECONNRESET", "EPIPE"} if client.ending == Ending.REPEAT else {"ok"}
        assert endings[str(number)] in allowed


def test_program_runs_on_while_its_output_waits(bench: Bench) -> None:
    job, listener = start_sender(bench, ["--follower-timeout=10m"], "edge", 1)
    job.until_printed("ready")
    # Making a pipe to splice from would wait for the follower.
    steps = [(way, 1000 * turn, 500) for turn in range(5) for way in Way if way != Way.SPLICE]
    with follower_stopped(job):
        client = connect(bench, listener)
        client.sendall(plan(0, 1 << 16, Ending.CLOSE, steps))
        job.until("the program to close the connection", (bench.work / "log").read_text)
        assert select.select([client], [], [], 0)[0] == []
    assert read_to_end(client) == stream(steps)
    job.verified()


def start_closer(
    bench: Bench, flags: Flags, case: str, count: int
) -> tuple[Job, list[socket.socket]]:
    listener = listen(bench)
    clients = [connect(bench, listener) for _ in range(count)]
    fd = listener.fileno()
    return launch(bench, flags, "closer", case, fd, count, fd=fd), clients


@pytest.mark.parametrize("flags", [None, []], ids=["native", "held"])
@pytest.mark.parametrize(
    "sender",
    [
        "itself",
        "child",
        "parent",
        "duplicate",
        "later-duplicate",
        "later-epoll",
        "moved-epoll",
        "inherited-epoll",
    ],
)
def test_only_the_last_close_takes_a_socket_out_of_epoll(
    bench: Bench, flags: Flags, sender: str
) -> None:
    job, clients = start_closer(bench, flags, sender, 20)
    assert job.ends().stdout == "ok\n"
    assert {read_to_end(client) for client in clients} == {b"last words"}


@pytest.mark.parametrize("threads", ["serial", "wall-of-clocks"])
def test_another_thread_may_reuse_the_number_of_a_closed_connection(
    bench: Bench, threads: str
) -> None:
    job, clients = start_closer(bench, ["--threads", threads], "thread", 100)
    assert job.verified().stdout == "ok\n"
    assert {read_to_end(client) for client in clients} == {b"last words"}


@pytest.mark.parametrize(("sender", "others"), [("itself", 1), ("worker", 1), ("shutdown", 2)])
def test_closing_a_connection_does_not_stop_in_the_monitor(
    bench: Bench, sender: str, others: int
) -> None:
    def stops(count: int) -> int:
        job, clients = start_closer(bench, [], sender, count)
        assert {read_to_end(client) for client in clients} == {b"last words"}
        return job.verified().report["calls"]["monitor"]

    assert stops(60) - stops(10) < (others + 0.5) * 50


@pytest.mark.parametrize(
    ("flags", "status"),
    [(None, -signal.SIGPIPE), ([], 128 + signal.SIGPIPE)],
    ids=["native", "held"],
)
def test_send_errors_reach_the_program(bench: Bench, flags: Flags, status: int) -> None:
    job, (client,) = start_closer(bench, flags, "reset", 1)
    assert client.recv(1)
    reset(client)
    assert job.ends(status).stdout == "reset\n"
