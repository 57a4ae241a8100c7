"""The web site that several servers offer, its certificate, and the client that visits it."""

from tests.compat.servers.session import Step

PAGE = "<p>Every variant serves this page.</p>\n"
FILES = {"site/index.html": PAGE}
CURL = "curl --silent --show-error --fail --cacert tls.crt"

CERTIFICATE = """
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout tls.key -out tls.crt \
  -subj /CN=mvx.test -addext subjectAltName=IP:127.0.0.1
"""
# A file that needs many writes, and shows if one is lost or out of order.
DOWNLOAD = "mkdir -p site; openssl rand -out site/download 2000000\n"
SETUP = CERTIFICATE + DOWNLOAD

NGINX = "nginx -p /tmp/work -e stderr -c nginx.conf"


def nginx_files(server_block: str, workers: int = 1) -> dict[str, str]:
    kinds = ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
    configuration = f"""
        daemon off;
        pid nginx.pid;
        worker_processes {workers};
        events {{}}
        http {{
            access_log nginx-access.log;
            {" ".join(f"{kind}_temp_path spool;" for kind in kinds)}
            server {{ root site; {server_block} }}
        }}
    """
    return FILES | {"nginx.conf": configuration}


def fetch(url: str, times: int, options: str = "", answer: str = PAGE) -> Step:
    """Four requests at a time. The query tells them apart, and takes 50 values."""
    urls = f"'{url}?[1-50]' " * (times // 50)
    together = "--parallel --parallel-max 4 --no-progress-meter"
    return Step(f"{CURL} {together} {options} {urls}", answer * times)


def front_page(base: str, options: str = "") -> Step:
    return Step(f"{CURL} {options} {base}/index.html", PAGE)


def visit(base: str, requests: int, options: str = "") -> list[Step]:
    """Requests on kept connections, then on new ones, a large file, and one that is absent."""
    status = "--no-fail --output /dev/null --write-out '%{http_code}'"
    return [
        fetch(f"{base}/index.html", requests, options),
        fetch(f"{base}/index.html", 50, f"{options} --http1.1 --header Connection:close"),
        Step(f"{CURL} {options} {base}/download | cmp site/download"),
        Step(f"{CURL} {options} {status} {base}/absent", "404"),
    ]
