"""Web and application servers."""

import signal

from tests.compat.servers import website
from tests.compat.servers.session import Server
from tests.compat.servers.website import fetch, front_page, nginx_files, visit

PLAIN = "http://127.0.0.1:8080"
TLS = "https://127.0.0.1:8443"
PRIMES = "2,3,5,7,11,13,17,19,23,29\n"

SERVERS = [
    Server(
        name="nginx",
        packages=["nginx-light", "curl"],
        files=nginx_files(
            "listen 127.0.0.1:8443 ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;",
            workers=2,
        ),
        setup=website.SETUP,
        command=website.NGINX,
        probe=front_page(TLS),
        workload=visit(TLS, 3000),
        stop_signal=signal.SIGQUIT,
    ),
    Server(
        name="lighttpd",
        packages=["lighttpd", "curl"],
        files=website.FILES
        | {
            "lighttpd.conf": """
                server.bind = "127.0.0.1"
                server.port = 8080
                server.document-root = "/tmp/work/site"
                server.upload-dirs = ("/tmp/work")
                server.modules = ("mod_accesslog")
                accesslog.filename = "/tmp/work/access.log"
            """
        },
        setup=website.SETUP,
        command="lighttpd -D -f lighttpd.conf",
        probe=front_page(PLAIN),
        workload=visit(PLAIN, 5000),
        stop_signal=signal.SIGINT,
    ),
    Server(
        name="apache2",
        packages=["apache2-bin", "curl"],
        files=website.FILES
        | {
            "apache2.conf": """
                LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
                LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
                ServerName mvx.test
                Listen 127.0.0.1:8080
                DocumentRoot site
                DefaultRuntimeDir .
                PidFile apache2.pid
                ErrorLog error.log
                TransferLog access.log
            """
        },
        setup=website.SETUP,
        command="apache2 -D FOREGROUND -d /tmp/work -f apache2.conf",
        probe=front_page(PLAIN),
        workload=visit(PLAIN, 3000),
    ),
    Server(
        name="caddy",
        packages=["caddy", "curl"],
        files=website.FILES
        | {
            "Caddyfile": """
                {
                    auto_https disable_redirects
                    admin unix//tmp/work/admin.sock
                }
                :8443 {
                    tls tls.crt tls.key
                    file_server {
                        root site
                        disable_canonical_uris
                    }
                }
            """
        },
        setup=website.SETUP,
        command="caddy run",
        probe=front_page(TLS),
        workload=visit(TLS, 1500),
    ),
    Server(
        name="php-fpm",
        packages=["php8.2-fpm", "nginx-light", "curl"],
        files=nginx_files(
            "listen 127.0.0.1:8080; location / {"
            " fastcgi_pass unix:/tmp/work/php.sock; include /etc/nginx/fastcgi.conf; }"
        )
        | {
            "php-fpm.conf": """
                error_log = /tmp/work/php.log
                [pool]
                listen = /tmp/work/php.sock
                pm = static
                pm.max_children = 2
                pm.max_requests = 500
            """,
            "site/primes.php": r"""
                <?php
                $isPrime = fn($n) => !preg_match('/^(xx+)\1+$/', str_repeat('x', $n));
                echo implode(',', array_filter(range(2, 30), $isPrime)), "\n";
            """,
        },
        # Only a script that is some seconds old gets into the cache that the workers share.
        setup="touch --date=yesterday site/primes.php",
        companion=website.NGINX,
        command="php-fpm8.2 -F -y php-fpm.conf",
        probe=fetch(f"{PLAIN}/primes.php", 50, answer=PRIMES),
        workload=[fetch(f"{PLAIN}/primes.php", 2000, answer=PRIMES)],
        stop_signal=signal.SIGQUIT,
    ),
]
