"""The first replies to new connections, for which the monitor opens queues ahead."""

import socket
import struct

from tests.harness import Bench, unused_port


def connect(bench: Bench, port: int) -> socket.socket:
    return bench.enter_context(socket.create_connection(("127.0.0.1", port)))


ANSWER_TOGETHER = """
import socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", flush=True)
clients = [listener.accept()[0] for _ in range(40)]
requests = [client.recv(100) for client in clients]
for client, request in zip(clients, requests):
    client.send(request.upper())
    client.close()
"""


def test_first_replies_to_new_connections_share_a_stop(bench: Bench) -> None:
    port = unused_port()
    run = bench.leader("/usr/bin/python3", "-c", ANSWER_TOGETHER, port)
    run.until_printed("ready")
    clients = [connect(bench, port) for _ in range(40)]
    for number, client in enumerate(clients):
        client.sendall(b"client %d" % number)
    for number, client in enumerate(clients):
        assert client.recv(100, socket.MSG_WAITALL) == b"CLIENT %d" % number
    stops = run.verified().report["stops"]
    assert sum(stop["count"] for stop in stops if stop["cause"] == "sendto") < 10


GREET_AFTER_ANSWERING = """
import select, socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", flush=True)
for _ in range(10):
    with listener.accept()[0] as one, listener.accept()[0] as other:
        one.send(one.recv(100) + other.recv(100))
asking, silent = listener.accept()[0], listener.accept()[0]
request = asking.recv(100)
print("accepted", flush=True)
select.select([silent], [], [])
asking.send(request)
try:
    silent.send(b"hello")
except ConnectionResetError:
    print("reset")
"""


def test_greeting_meets_the_reset_of_a_connection_with_a_used_number(bench: Bench) -> None:
    port = unused_port()
    run = bench.leader("/usr/bin/python3", "-c", GREET_AFTER_ANSWERING, port)
    run.until_printed("ready")
    for _ in range(10):
        one, other = connect(bench, port), connect(bench, port)
        one.sendall(b"a")
        other.sendall(b"b")
        assert one.recv(100) == b"ab"
    asking, silent = connect(bench, port), connect(bench, port)
    asking.sendall(b"a")
    run.until_printed("accepted")
    silent.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    silent.close()
    assert run.verified().stdout.endswith("reset\n")
