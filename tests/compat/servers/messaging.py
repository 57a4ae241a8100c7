"""Servers for mail, messages and logs. Postfix is absent because its master insists on root."""

from tests.compat.servers import website
from tests.compat.servers.session import Server, Step

IMAP = f"{website.CURL} --user reader:sesame imaps://127.0.0.1:9930"
LETTER = "Subject: Variants\n\nThey all agree.\n"
MQTT = "-h 127.0.0.1 -q 1 -t readings"
SUBSCRIBE = f"mosquitto_sub {MQTT} --id collector --disable-clean-session"
LOGGER = "logger --tcp --server 127.0.0.1 --port 5140"


def _count_to(last: int) -> str:
    return "".join(f"{n}\n" for n in range(1, last + 1))


SERVERS = [
    Server(
        name="dovecot",
        packages=["dovecot-imapd", "curl"],
        files={
            "letter": LETTER.replace("\n", "\r\n"),
            "dovecot.conf": """
                !include account.conf
                protocols = imap
                base_dir = /tmp/work/sockets
                state_dir = /tmp/work/sockets
                log_path = /tmp/work/dovecot.log
                mail_location = maildir:/tmp/work/mail
                first_valid_uid = 1
                ssl_cert = </tmp/work/tls.crt
                ssl_key = </tmp/work/tls.key
                passdb {
                    driver = static
                    args = password=sesame
                }
                # Only root can change its root folder, or bind the usual ports.
                service anvil {
                    chroot =
                }
                service imap-login {
                    chroot =
                    inet_listener imap {
                        port = 0
                    }
                    inet_listener imaps {
                        address = 127.0.0.1
                        port = 9930
                    }
                }
            """,
        },
        setup=website.CERTIFICATE
        + """
            {
              echo default_{login,internal}_user=$(id -un) default_internal_group=$(id -gn)
              echo mail_uid=$(id -u) mail_gid=$(id -g)
            } | xargs -n 1 >account.conf
        """,
        command="dovecot -F -c dovecot.conf",
        probe=Step(f"{IMAP} | grep -o INBOX", "INBOX\n"),
        workload=[
            Step(f"{IMAP}/INBOX --upload-file '{{{','.join(['letter'] * 5)}}}'"),
            Step(f"{IMAP}/INBOX --request 'SEARCH BODY agree'", "* SEARCH 1 2 3 4 5\n"),
            Step(f"{IMAP}/INBOX';UID='{{1..5}}'?[1-100]'", LETTER * 500),
        ],
    ),
    Server(
        name="mosquitto",
        packages=["mosquitto", "mosquitto-clients"],
        files={
            "mosquitto.conf": """
                listener 1883 127.0.0.1
                allow_anonymous true
                set_tcp_nodelay true
                max_queued_messages 0
                persistence true
            """
        },
        command="mosquitto -c mosquitto.conf",
        # From then on the broker keeps messages for the subscriber.
        probe=Step(f"{SUBSCRIBE} -E"),
        workload=[
            Step(f"seq 5000 | mosquitto_pub {MQTT} --nodelay --stdin-line"),
            Step(f"{SUBSCRIBE} --nodelay -C 5000", _count_to(5000)),
        ],
    ),
    Server(
        name="rsyslog",
        packages=["rsyslog", "bsdutils"],
        files={
            "rsyslog.conf": r"""
                module(load="imptcp")
                input(type="imptcp" port="5140")
                template(name="bare" type="string" string="%msg%\n")
                if $app-name == "count" then
                    action(type="omfile" file="/tmp/work/count.log" template="bare")
            """
        },
        command="rsyslogd -n -f /tmp/work/rsyslog.conf -i /tmp/work/rsyslog.pid",
        probe=Step(f"{LOGGER} hello"),
        workload=[
            Step(f"seq 50000 | {LOGGER} --tag count"),
            Step("until [[ $(grep -sc '' count.log) -ge 50000 ]]; do sleep 0.01; done"),
            Step("sort -n count.log", _count_to(50000)),
        ],
    ),
]
