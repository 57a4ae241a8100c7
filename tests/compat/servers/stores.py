"""Databases, caches and directories."""

import signal

from tests.compat.servers.session import Server, Step

POSTGRESQL = "/usr/lib/postgresql/15/bin"
PSQL = f"{POSTGRESQL}/psql -h /tmp/work -d postgres -qAt -v ON_ERROR_STOP=1"
MARIADB = "mariadb --no-defaults --socket=/tmp/work/mariadb.sock --skip-column-names"
LDAP = "-H ldap://127.0.0.1:3890 -x -D cn=keeper,o=mvx -w sesame"
PEOPLE = range(300)


def _ledger(client: str, rows: int) -> list[Step]:
    """Four clients at once insert `rows` rows each, one a transaction. SQL for either database."""
    insert = "insert into ledger values (&, & * &);"
    total = 4 * rows
    return [
        Step(f'{client} <<<"create table ledger (id integer primary key, square integer);"'),
        Step(
            f'for i in 1 2 3 4; do seq $i 4 {total} | sed "s/.*/{insert}/" | {client} & done; wait'
        ),
        Step(f'{client} <<<"delete from ledger where id > {rows};"'),
        Step(
            f'{client} <<<"select sum(id) from ledger where square = id * id;"',
            f"{sum(range(rows + 1))}\n",
        ),
    ]


SERVERS = [
    Server(
        name="redis",
        packages=["redis-server", "redis-tools"],
        command="redis-server --bind 127.0.0.1 --appendonly yes",
        probe=Step("redis-cli ping", "PONG\n"),
        workload=[
            Step("redis-benchmark -c 4 -n 20000 incr visits >/dev/null"),
            Step("redis-cli get visits", "20000\n"),
            Step("redis-cli eval 'return redis.call(\"get\", KEYS[1]) / 8' 1 visits", "2500\n"),
            # A forked child writes the snapshot.
            Step("redis-cli bgsave", "Background saving started\n"),
            Step("until [[ -e dump.rdb ]]; do sleep 0.01; done; redis-check-rdb dump.rdb >&2"),
        ],
    ),
    Server(
        name="memcached",
        packages=["memcached", "libmemcached-tools"],
        setup="mkdir items; for i in {1000..3999}; do echo value-$i >items/$i; done",
        command="memcached --listen=127.0.0.1 --threads=4",
        probe=Step("memcping --servers=127.0.0.1"),
        workload=[
            Step("cd items; memccp --servers=127.0.0.1 *"),
            *(
                Step(
                    f"memccat --servers=127.0.0.1 {protocol} {{1000..3999}}",
                    "".join(f"value-{key}\n\n" for key in range(1000, 4000)),
                )
                for protocol in ("", "--binary")
            ),
        ],
    ),
    Server(
        name="postgresql",
        packages=["postgresql-15"],
        setup=f"{POSTGRESQL}/initdb --no-sync cluster",
        command=f"{POSTGRESQL}/postgres -D cluster -k /tmp/work",
        flags=["--exempt-files=/tmp/work/cluster/*", "--shm-internal=/dev/shm/PostgreSQL.*"],
        probe=Step(f"{PSQL} -c 'select 1'", "1\n"),
        workload=_ledger(PSQL, 1500),
        stop_signal=signal.SIGINT,
    ),
    Server(
        name="mariadb",
        packages=["mariadb-server"],
        setup="mariadb-install-db --no-defaults --datadir=/tmp/work/tables",
        command="mariadbd --no-defaults --datadir=/tmp/work/tables --socket=/tmp/work/mariadb.sock",
        probe=Step(f"{MARIADB} -e 'select 1'", "1\n"),
        workload=_ledger(f"{MARIADB} test", 1500),
    ),
    Server(
        name="slapd",
        packages=["slapd", "ldap-utils"],
        files={
            "slapd.conf": """
                moduleload /usr/lib/ldap/back_mdb.so
                include /etc/ldap/schema/core.schema
                database mdb
                suffix o=mvx
                rootdn cn=keeper,o=mvx
                rootpw sesame
                directory /tmp/work
                index cn,objectClass eq
            """,
            "people.ldif": "dn: o=mvx\nobjectClass: organization\n\n"
            + "".join(f"dn: cn={n},o=mvx\nobjectClass: person\nsn: {n * n}\n\n" for n in PEOPLE),
            "names": "".join(f"{n}\n" for n in PEOPLE) * 10,
        },
        command="slapd -d 0 -h ldap://127.0.0.1:3890 -f slapd.conf",
        probe=Step(f"ldapwhoami {LDAP}", "dn:cn=keeper,o=mvx\n"),
        workload=[
            Step(f"ldapadd {LDAP} -f people.ldif >/dev/null"),
            Step(
                f"ldapsearch {LDAP} -LLL -b o=mvx -f names cn=%s sn | grep ^sn:",
                "".join(f"sn: {n * n}\n" for n in PEOPLE) * 10,
            ),
        ],
    ),
]
