"""Name servers. All give the same addresses for the same names."""

from tests.compat.servers.session import Server, Step

DIG = "dig -p 5300 @127.0.0.1 +timeout=20"
LOOK_UP = f"{DIG} +short"
HOSTS = {f"host{n}.mvx.test": f"192.0.2.{n}" for n in range(1, 251)}
NAMES = {"names": "".join(f"{name}\n" for name in HOSTS)}
ADDRESSES = "".join(f"{address}\n" for address in HOSTS.values())
ZONE = {
    "mvx.test.zone": "$TTL 1h\n@ SOA host1 keeper 7 1d 1h 1w 1h\n@ NS host1\n"
    + "".join(f"{name}. A {address}\n" for name, address in HOSTS.items())
}
HOSTS_FILE = {"hosts": "".join(f"{address} {name}\n" for name, address in HOSTS.items())}

PROBE = Step(f"{LOOK_UP} host1.mvx.test", "192.0.2.1\n")
QUERIES = [
    Step(f"for i in {{1..8}}; do cat names; done | {LOOK_UP} -f -", ADDRESSES * 8),
    Step(f"{LOOK_UP} +tcp -f names", ADDRESSES),
    Step(f"{DIG} absent.mvx.test | grep -o NXDOMAIN", "NXDOMAIN\n"),
]
TRANSFER = Step(f"{LOOK_UP} mvx.test AXFR | grep ^192 | sort -V", ADDRESSES)


def _dnsmasq(port: int) -> str:
    return (
        f"dnsmasq --keep-in-foreground --port={port} --conf-file=/dev/null --pid-file --no-resolv"
        " --log-facility=- --addn-hosts=/tmp/work/hosts --local=/mvx.test/ --local-ttl=3600"
    )


SERVERS = [
    Server(
        name="bind9",
        packages=["bind9", "bind9-dnsutils"],
        files=NAMES
        | ZONE
        | {
            "named.conf": """
                options {
                    listen-on port 5300 { 127.0.0.1; };
                    pid-file "named.pid";
                    session-keyfile "session.key";
                    allow-transfer { localhost; };
                    # Either would make it look for the root servers.
                    recursion no;
                    dnssec-validation no;
                };
                controls { };
                zone "mvx.test" { type primary; file "mvx.test.zone"; };
            """
        },
        command="named -4 -g -c /tmp/work/named.conf",
        probe=PROBE,
        workload=[*QUERIES, TRANSFER],
    ),
    Server(
        name="knot",
        packages=["knot", "bind9-dnsutils"],
        files=NAMES
        | ZONE
        | {
            "knot.conf": """
                server:
                  listen: 127.0.0.1@5300
                  rundir: /tmp/work
                database:
                  storage: /tmp/work
                acl:
                  - id: loopback
                    address: 127.0.0.1
                    action: transfer
                zone:
                  - domain: mvx.test
                    storage: /tmp/work
                    acl: loopback
            """
        },
        command="knotd --config knot.conf",
        probe=PROBE,
        workload=[*QUERIES, TRANSFER],
    ),
    Server(
        name="dnsmasq",
        packages=["dnsmasq-base", "bind9-dnsutils"],
        files=NAMES | HOSTS_FILE,
        command=_dnsmasq(5300),
        probe=PROBE,
        workload=QUERIES,
    ),
    Server(
        name="unbound",
        packages=["unbound", "dnsmasq-base", "bind9-dnsutils"],
        files=NAMES
        | HOSTS_FILE
        | {
            "unbound.conf": """
                server:
                    interface: 127.0.0.1@5300
                    directory: /tmp/work
                    pidfile: unbound.pid
                    username: ""
                    use-syslog: no
                    local-zone: test. nodefault
                    do-not-query-localhost: no
                forward-zone:
                    name: .
                    forward-addr: 127.0.0.1@5301
            """
        },
        companion=_dnsmasq(5301),
        command="unbound -d -c /tmp/work/unbound.conf",
        probe=PROBE,
        workload=QUERIES,
    ),
]
