"""HTTP proxies and caches, each in front of a native nginx."""

import signal

from tests.compat.servers import website
from tests.compat.servers.session import Server, Step
from tests.compat.servers.website import front_page, visit

ORIGIN_FILES = website.nginx_files("listen 127.0.0.1:8081; expires 1h;")
ORIGIN = "http://127.0.0.1:8081"
PLAIN = "http://127.0.0.1:8080"
TLS = "https://127.0.0.1:8443"
THROUGH_PROXY = f"--proxy {PLAIN}"
# Of the thousands of requests, a cache passes on little more than one for each address.
WAS_CACHED = Step("(( $(grep -c ' 200 ' nginx-access.log) < 200 ))")

SERVERS = [
    Server(
        name="haproxy",
        packages=["haproxy", "nginx-light", "curl"],
        files=ORIGIN_FILES
        | {
            "haproxy.cfg": """
                global
                    maxconn 200
                listen site
                    bind 127.0.0.1:8443 ssl crt tls.pem
                    mode http
                    timeout client 1m
                    timeout connect 1m
                    timeout server 1m
                    http-response set-header X-Proxied yes
                    server nginx 127.0.0.1:8081
            """
        },
        setup=website.SETUP + "cat tls.crt tls.key >tls.pem",
        companion=website.NGINX,
        # With a master and a worker, as Debian's unit runs it.
        command="haproxy -W -f haproxy.cfg",
        probe=front_page(TLS),
        workload=visit(TLS, 3000),
        stop_signal=signal.SIGUSR1,
    ),
    Server(
        name="varnish",
        packages=["varnish", "nginx-light", "curl"],
        files=ORIGIN_FILES,
        setup=website.SETUP,
        companion=website.NGINX,
        command="varnishd -F -a 127.0.0.1:8080 -b 127.0.0.1:8081 -n /tmp/work/varnish",
        flags=["--exempt-files=/tmp/work/varnish/*"],
        probe=front_page(PLAIN),
        workload=[*visit(PLAIN, 3000), WAS_CACHED],
    ),
    Server(
        name="squid",
        packages=["squid", "nginx-light", "curl"],
        files=ORIGIN_FILES
        | {
            "squid.conf": """
                http_port 127.0.0.1:8080
                http_access allow localhost
                visible_hostname mvx.test
                dns_nameservers 127.0.0.1
                access_log stdio:/tmp/work/access.log
                cache_log /tmp/work/cache.log
                pid_filename none
                pinger_enable off
                shutdown_lifetime 0 seconds
            """
        },
        setup=website.SETUP,
        companion=website.NGINX,
        command="squid -N -d 1 -f /tmp/work/squid.conf",
        probe=front_page(ORIGIN, THROUGH_PROXY),
        workload=[*visit(ORIGIN, 3000, THROUGH_PROXY), WAS_CACHED],
    ),
]
