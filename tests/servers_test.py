"""Stock servers answer concurrent clients correctly, and shut down verified."""

import http.client
import random
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import NOT_ROOT, PATIENCE, Bench, Job, unused_port

CLIENTS = 6
REQUESTS = 25
FILES = {"small": b"hello\n", "large": random.Random(1).randbytes(300_000)}

# Each server's command, and its settings with ROOT and PORT left open.
WEB_SERVERS = {
    "nginx": (
        "nginx -e stderr -p . -c settings",
        """
        daemon off;
        pid pid;
        worker_processes 2;
        events {}
        http {
            access_log requests;
            client_body_temp_path spool;
            fastcgi_temp_path spool;
            proxy_temp_path spool;
            scgi_temp_path spool;
            uwsgi_temp_path spool;
            limit_conn_zone $server_port zone=connections:64k;
            server {
                listen 127.0.0.1:PORT;
                root ROOT;
                sendfile on;
                limit_conn connections 100;
            }
        }
        """,
    ),
    "lighttpd": (
        "lighttpd -D -f settings",
        """
        server.bind = "127.0.0.1"
        server.port = PORT
        server.document-root = "ROOT"
        server.upload-dirs = ("ROOT")
        """,
    ),
    "apache": (
        "apache2 -D FOREGROUND -d . -f settings",
        """
        LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
        LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
        Listen 127.0.0.1:PORT
        ServerName 127.0.0.1
        DocumentRoot ROOT
        ErrorLog errors
        PidFile pid
        StartServers 2
        ThreadsPerChild 8
        MinSpareThreads 8
        MaxRequestWorkers 32
        """,
    ),
}


def configure(bench: Bench, name: str, port: int) -> list[str]:
    command, settings = WEB_SERVERS[name]
    for file, content in FILES.items():
        (bench.work / file).write_bytes(content)
    settings = settings.replace("PORT", str(port)).replace("ROOT", str(bench.work))
    (bench.work / "settings").write_text(settings)
    return command.split()


def serve(bench: Bench, port: int, *arguments: str) -> Job:
    run = bench.leader(*arguments, via=NOT_ROOT)
    run.until_listening(port)
    return run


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
