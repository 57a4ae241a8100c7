"""Stock servers answer concurrent clients correctly, and shut down verified."""

import http.client
import random
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import proc
from tests.harness import NOT_ROOT, PATIENCE, Bench, Job, unused_port
from tests.web_servers import FILES, WEB_SERVERS, configure

CLIENTS = 6
REQUESTS = 25


def serve(bench: Bench, port: int, *arguments: str) -> Job:
    run = bench.leader(*arguments, via=NOT_ROOT)
    run.until_listening(port)
    return run


def count_sockets(run: Job) -> int:
    leading = next(pid for pid in run.variants() if proc.tracer(pid) == run.pid)
    names = proc.descriptors(leading).values()
    return sum(name.startswith("socket:") for name in names)


def load(client: Callable[[int, int], None], port: int) -> None:
    with ThreadPoolExecutor(CLIENTS) as pool:
        for outcome in [pool.submit(client, port, index) for index in range(CLIENTS)]:
            outcome.result()


def web_client(port: int, index: int) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    choices = random.Random(index)
    for _ in range(REQUESTS):
        [file] = choices.choices(["small", "large", "absent"], weights=[6, 1, 1])
        connection.request("GET", f"/{file}")
        response = connection.getresponse()
        body = response.read()
        assert response.status == (200 if file in FILES else 404)
        assert body == FILES.get(file, body)
        if choices.random() < 0.2:
            connection.close()
    connection.close()


def memcached_client(port: int, index: int) -> None:
    choices = random.Random(index)
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        replies = connection.makefile("rb")
        for _ in range(REQUESTS):
            value = choices.randbytes(choices.randrange(1, 50_000))
            header = b"key%d 0" % index
            connection.sendall(b"set %s 0 %d\r\n%s\r\n" % (header, len(value), value))
            assert replies.readline() == b"STORED\r\n"
            connection.sendall(b"get key%d\r\n" % index)
            expected = b"VALUE %s %d\r\n%s\r\nEND\r\n" % (header, len(value), value)
            assert replies.read(len(expected)) == expected


@pytest.mark.parametrize("name", WEB_SERVERS)
def test_web_server(bench: Bench, name: str, policy: str) -> None:
    port = unused_port()
    run = serve(bench, port, "--policy", policy, *configure(bench, name, port))
    load(web_client, port)
    if name == "lighttpd":  # It exits with 1 if the signal finds a connection open.
        run.until("only the listener is open", lambda: count_sockets(run) == 1 or None)
    run.signal(signal.SIGTERM)
    run.verified()


def test_nginx_reloads(bench: Bench) -> None:
    before = unused_port()
    run = serve(bench, before, *configure(bench, "nginx", before))
    load(web_client, before)
    after = unused_port()
    configure(bench, "nginx", after)
    run.signal(signal.SIGHUP)
    run.until_listening(after)
    load(web_client, after)
    run.signal(signal.SIGQUIT)
    run.verified()
    assert len((bench.work / "requests").read_text().splitlines()) == 2 * CLIENTS * REQUESTS


def test_memcached(bench: Bench, policy: str) -> None:
    port = unused_port()
    flags = ["--listen=127.0.0.1", f"--port={port}", "--threads=4"]
    run = serve(bench, port, "--policy", policy, "memcached", *flags)
    load(memcached_client, port)
    run.signal(signal.SIGTERM)
    run.verified()


def test_redis_with_threads_that_wait_by_spinning(bench: Bench) -> None:
    port = unused_port()
    flags = ["--bind", "127.0.0.1", "--port", str(port), "--io-threads", "2"]
    run = serve(bench, port, "redis-server", *flags)
    assert "per second" in bench.run("redis-benchmark", "-p", port, "-q", "-t", "set", "-n", 2000)
    run.signal(signal.SIGTERM)
    run.verified()
