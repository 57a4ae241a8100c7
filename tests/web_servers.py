"""Settings for Debian's web servers, and the files that they serve."""

import random

from tests.harness import Bench

FILES = {"small": b"hello\n", "page": bytes(4096), "large": random.Random(1).randbytes(300_000)}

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
