"""The package and Debian's servers on three hosts with a real systemd. hostA leads."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from tests import proc
from tests.harness import DIVERGED, FAILED, RUNFILES, eventually
from tests.systemd.client import Question, http, probing
from tests.systemd.hosts import Host, booted_hosts, prepare_base, run

PACKAGE = RUNFILES / "ops/packaging/mvx.deb"
PHP = "php8.2-fpm"
# The units that have an example, and the metrics port that it gives each.
EXAMPLES = {"redis-server": 9410, "nginx": 9412, PHP: 9413}
PROTECTED = "Protected: 2 of 2 followers checking."

QUESTIONS = {
    "redis-server": Question(6379, b"PING\r\nQUIT\r\n", b"+PONG"),
    "nginx": http("/static", "a static page"),
    PHP: http("/sum.php", "sum 5050"),
}

WEB_FILES = {
    "/etc/nginx/sites-available/default": """server {
        listen 80;
        root /var/www/html;
        location ~ [.]php$ {
            include snippets/fastcgi-php.conf;
            fastcgi_pass unix:/run/php/php8.2-fpm.sock;
        }
    }""",
    "/var/www/html/static": "a static page",
    "/var/www/html/sum.php": "<?php echo 'sum ', array_sum(range(1, 100));",
    # It holds a text until the test has changed that in the leader's variant.
    "/var/www/html/hold.php": """<?php
        $text = strrev($_GET['text']);
        for ($i = 0; $i < 600 && !file_exists('/run/php/go'); ++$i) usleep(100000);
        echo $text;""",
}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Host]]:
    assert os.geteuid() == 0, "this test needs root"
    needed = re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "--field", PACKAGE, "Depends"))
    prepare_base([*needed, *EXAMPLES, "memcached", "systemd-sysv", "dbus", "procps", "curl"])
    with booted_hosts(tmp_path_factory.mktemp("hosts")) as started:
        leader, *followers = started
        for host in started:
            host.run("systemctl", "disable", "--now", *EXAMPLES, "memcached")
            shutil.copy(PACKAGE, host.path("/root"))
            host.run("dpkg", "--install", "/root/mvx.deb")
        leader.run("mvxctl", "certs", "--dir", "/root/certs", "hostB", "hostC")
        shutil.copytree(leader.path("/root/certs/leader"), leader.path("/etc/mvx"))
        for host in followers:
            shutil.copytree(leader.path(f"/root/certs/{host.name}"), host.path("/etc/mvx"))
            host.run("chown", "-R", "mvx-follower", "/etc/mvx")
            host.run("systemctl", "enable", "--now", "mvx-follower")
        for path, text in WEB_FILES.items():
            leader.path(path).write_text(text)
        yield started


@pytest.fixture
def leader(hosts: list[Host]) -> Iterator[Host]:
    """hostA, on which every test starts without a protected unit."""
    host = hosts[0]
    yield host
    for drop_in in host.path("/etc/systemd/system").glob("*.d/zz-mvx.conf"):
        unit = drop_in.parent.stem
        host.run("systemctl", "stop", unit)
        print(host.journal(unit, "--lines=25"))
        shutil.rmtree(drop_in.parent)
    host.run("systemctl", "daemon-reload")
    host.run("systemctl", "reset-failed")


def protect(host: Host, unit: str, *flags: str, status: int = 0) -> str:
    command = ("mvxctl", "protect", unit, "--followers", "hostB,hostC", "--install", "--")
    return host.run(*command, *flags, status=status)


def start(host: Host, unit: str, *flags: str) -> None:
    if unit in EXAMPLES:
        flags += ("--metrics-listen", f"127.0.0.1:{EXAMPLES[unit]}")
    protect(host, unit, *flags)
    host.run("systemctl", "restart", unit)
    await_status(host, unit, PROTECTED)


def await_status(host: Host, unit: str, text: str) -> None:
    eventually(f"{text!r} from {unit}", lambda: text in host.show(unit, "StatusText"))


def await_join(host: Host, unit: str, follower: str) -> None:
    this_run = "_SYSTEMD_INVOCATION_ID=" + host.show(unit, "InvocationID")
    eventually("the join", lambda: f"{follower}:7410 has joined" in host.journal(unit, this_run))
    await_status(host, unit, PROTECTED)


def stop_verified(host: Host, unit: str) -> Any:
    """Stops a unit whose followers have checked all of it, and returns their part of the report."""
    host.run("systemctl", "stop", unit)
    assert host.show(unit, "Result") == "success"
    report = json.loads(host.run("cat", f"/var/log/mvx/{unit}/report.json"))
    assert [follower["state"] for follower in report["followers"]] == ["verified"] * 2
    return report["followers"]


def add_unit(host: Host, name: str, service: str) -> None:
    host.path(f"/etc/systemd/system/{name}.service").write_text(f"[Service]\n{service}\n")
    host.run("systemctl", "daemon-reload")


def corrupt(host: Host, unit: str, text: bytes) -> None:
    """Changes `text` in the memory of the leader's variant."""

    def attempt() -> bool:
        for pid in filter(proc.tracer, host.processes(unit)):
            if address := proc.find(pid, text):
                proc.poke(pid, address, b"#")
                return True
        return False

    eventually(f"{text!r} in {unit}", attempt)


@pytest.mark.parametrize("unit", EXAMPLES)
def test_example_is_what_protect_writes(leader: Host, unit: str) -> None:
    protect(leader, unit, "--slide-images", "--metrics-listen", f"127.0.0.1:{EXAMPLES[unit]}")
    written = leader.path(f"/etc/systemd/system/{unit}.service.d/zz-mvx.conf")
    example = leader.path(f"/usr/share/doc/mvx/examples/{unit}.conf")
    assert written.read_text() == example.read_text()


def test_follower_reboots_unnoticed(hosts: list[Host], leader: Host) -> None:
    for unit in EXAMPLES:
        start(leader, unit)
    with (
        probing(leader, QUESTIONS["redis-server"]) as redis,
        probing(leader, QUESTIONS["nginx"]) as nginx,
        probing(leader, QUESTIONS[PHP]) as php,
    ):
        hosts[1].reboot()
        for unit in EXAMPLES:
            await_join(leader, unit, "hostB")
            state = leader.run("mvxctl", "status", "--control", f"/run/mvx/{unit}/control.sock")
            assert state.count("checking") >= 2
        for tally in (redis, nginx, php):
            tally.await_answers()
    assert redis.errors + nginx.errors + php.errors == []
    for unit in EXAMPLES:
        assert leader.show(unit, "NRestarts") == "0"
        assert [each["losses"] for each in stop_verified(leader, unit)] == [1, 0]


def test_status_follows_the_followers(hosts: list[Host], leader: Host) -> None:
    start(leader, "redis-server")
    assert "Ready to accept connections" in leader.show("redis-server", "StatusText")
    hosts[2].run("systemctl", "stop", "mvx-follower")
    try:
        await_status(leader, "redis-server", "Degraded: 1 of 2")
        leader.run("systemctl", "restart", "redis-server")
        assert leader.run("redis-cli", "ping") == "PONG\n"
    finally:
        hosts[2].run("systemctl", "start", "mvx-follower")
    await_status(leader, "redis-server", PROTECTED)


def test_redis_saves_and_looks_up_names_within_its_filters(leader: Host) -> None:
    start(leader, "redis-server")
    assert leader.show("redis-server", "MemoryDenyWriteExecute") == "yes"
    for setting in ("SystemCallFilter", "RestrictAddressFamilies", "NoExecPaths"):
        assert leader.show("redis-server", setting).strip("~")
    leader.run("redis-cli", "set", "key", "value")
    assert "started" in leader.run("redis-cli", "bgsave")
    eventually("the save", lambda: "rdb_bgsave_in_progress:0" in leader.run("redis-cli", "info"))
    assert "IOERR" in leader.run("redis-cli", "migrate", "hostB", "6379", "key", "0", "100")
    stop_verified(leader, "redis-server")


def test_nginx_upgrades_its_binary(leader: Host) -> None:
    start(leader, "nginx")
    main, pid_file = leader.show("nginx", "MainPID"), leader.path("/run/nginx.pid")
    old_master = eventually("the pid file", pid_file.read_text).strip()
    binary, new = leader.path("/usr/sbin/nginx"), leader.path("/usr/sbin/nginx.new")
    # The followers have never seen this one.
    new.write_bytes(binary.read_bytes().replace(b"Server: nginx/", b"Server: NGINX/"))
    new.chmod(0o755)
    with probing(leader, QUESTIONS["nginx"]) as tally:
        new.rename(binary)
        leader.run("service", "nginx", "upgrade")
        eventually("the old master's end", lambda: not leader.path(f"/proc/{old_master}").exists())
        assert "Server: NGINX/" in leader.run("curl", "--silent", "--head", "localhost/static")
        leader.run("systemctl", "reload", "nginx")
        tally.await_answers()
    assert tally.errors == []
    assert leader.show("nginx", "MainPID") == main
    stop_verified(leader, "nginx")


def test_php_reloads(leader: Host) -> None:
    start(leader, "nginx")
    start(leader, PHP)
    workers = set(leader.processes(PHP))
    leader.run("systemctl", "reload", PHP)
    eventually("new workers", lambda: set(leader.processes(PHP)) - workers)
    with probing(leader, QUESTIONS[PHP]) as tally:
        tally.await_answers()
    assert tally.errors == []
    stop_verified(leader, PHP)


def test_divergence_in_php_is_a_failure_without_a_restart(leader: Host) -> None:
    start(leader, "nginx")
    folder = leader.path(f"/etc/systemd/system/{PHP}.service.d")
    folder.mkdir()
    (folder / "override.conf").write_text("[Service]\nRestart=always\n")
    leader.run("systemctl", "daemon-reload")
    start(leader, PHP)
    main = leader.show(PHP, "MainPID")
    assert leader.path(f"/proc/{main}/exe").readlink() == Path("/usr/bin/mvx-leader")
    text = "the-text-of-a-page"
    with (
        probing(leader, QUESTIONS["nginx"]) as static,
        probing(leader, QUESTIONS[PHP]) as php,
        ThreadPoolExecutor(1) as pool,
    ):
        page = pool.submit(leader.run, "curl", "--silent", f"localhost/hold.php?text={text[::-1]}")
        corrupt(leader, PHP, text.encode())
        leader.path("/run/php/go").touch()
        assert "502 Bad Gateway" in page.result()
        # A unit that is to be restarted is "activating" instead.
        eventually("the failure", lambda: leader.show(PHP, "ActiveState") == "failed")
        static.await_answers()
    assert static.errors == []
    assert all(" 502 " in error for error in php.errors)
    facts = [leader.show(PHP, name) for name in ("Result", "ExecMainStatus", "NRestarts")]
    assert facts == ["exit-code", str(DIVERGED), "0"]
    assert leader.show(PHP, "StatusText").startswith("Stopped for a divergence")
    assert "diverge" in leader.journal(PHP, "--priority=err..err")
    print(leader.run("systemctl", "status", PHP, "--full", "--lines=0", status=3))


def test_redis_restarts_itself_after_a_divergence(leader: Host) -> None:
    unit, evidence = "redis-server", "/var/log/mvx/redis-server/evidence"
    start(leader, unit, "--on-divergence", "restart", "--evidence", evidence)
    main = leader.show(unit, "MainPID")
    # In two parts, so that the whole is only in the value.
    leader.run("redis-cli", "set", "victim", "the-first-half-")
    leader.run("redis-cli", "append", "victim", "and-the-second")
    with probing(leader, QUESTIONS[unit]) as tally:
        corrupt(leader, unit, b"the-first-half-and-the-second")
        assert "second" not in leader.run("redis-cli", "get", "victim", status=1)
        await_status(leader, unit, f"{PROTECTED} Restarts after a divergence: 1.")
        tally.await_answers()
    # The connection that the program had accepted at that moment is lost.
    assert len(tally.errors) <= 1 and "ConnectionRefusedError" not in tally.errors
    assert (leader.show(unit, "MainPID"), leader.show(unit, "NRestarts")) == (main, "0")
    files = [path for path in leader.path(evidence).rglob("*") if path.is_file()]
    assert sorted(path.read_bytes()[:1] for path in files) == [b"{", b"\x7f", b"\x7f"]
    stop_verified(leader, unit)


@pytest.mark.parametrize("unit", EXAMPLES)
def test_restart_fails_if_the_leader_does(leader: Host, unit: str) -> None:
    protect(leader, unit, "--followers", "hostB:7,hostC:7")
    leader.run("systemctl", "restart", unit, status=1)
    assert leader.show(unit, "ExecMainStatus") == str(FAILED)
    assert "hostB:7" in leader.journal(unit, "--priority=err")


def test_prometheus_targets_answer(hosts: list[Host], leader: Host) -> None:
    for unit in EXAMPLES:
        start(leader, unit)
    configuration = leader.path("/usr/share/mvx/monitoring/prometheus.yml").read_text()
    _, leaders, followers = configuration.split("job_name:")
    for job, host, count in ((leaders, leader, 3), (followers, hosts[1], 1)):
        targets = re.findall(r'"(.*:\d+)"', job)
        assert len(targets) == count
        for target in targets:
            assert "mvx_build_info" in host.run("curl", "--silent", f"{target}/metrics")
            # Other hosts are refused, since the port has no authentication.
            hosts[2].run("curl", "--silent", f"{host.name}:{target.split(':')[1]}", status=7)


def test_memcached_which_changes_its_user(leader: Host) -> None:
    start(leader, "memcached")
    eventually("the port", lambda: proc.listens(leader.processes("memcached")[0], 11211))
    with probing(leader, Question(11211, b"version\r\nquit\r\n", b"VERSION")) as tally:
        tally.await_answers()
    assert tally.errors == []
    stop_verified(leader, "memcached")


def test_socket_activation(leader: Host) -> None:
    start(leader, "nginx")
    leader.path("/etc/systemd/system/proxy.socket").write_text("[Socket]\nListenStream=8080\n")
    add_unit(leader, "proxy", "Type=notify\nExecStart=/lib/systemd/systemd-socket-proxyd hostA:80")
    protect(leader, "proxy")
    leader.run("systemctl", "start", "proxy.socket")
    with probing(leader, QUESTIONS["nginx"]._replace(port=8080)) as tally:
        await_status(leader, "proxy", PROTECTED)
    assert tally.errors == []
    leader.run("systemctl", "stop", "proxy.socket")


@pytest.mark.parametrize("dynamic", ["yes", "no"])
def test_command_keeps_its_meaning_under_a_narrow_filter(leader: Host, dynamic: str) -> None:
    unit = f"words@{dynamic}"
    add_unit(
        leader,
        "words@",
        f"DynamicUser={dynamic}\n"
        r"""Type=oneshot
        RuntimeDirectory=words
        Environment="TWO=a b"
        SystemCallFilter=@basic-io @file-system ioctl
        ExecStart=-printf "<%%s>" 'x  y' $TWO ${TWO} \
            %i $$ ${RUNTIME_DIRECTORY} \; \n""",
    )
    leader.run("systemctl", "start", unit)
    protect(leader, unit)
    leader.run("systemctl", "start", unit)
    printed = leader.run("journalctl", "--sync") + leader.run("journalctl", "--output=cat")
    assert printed.count(f"<x  y><a><b><a b><{dynamic}><$></run/words><;>") == 2
    stop_verified(leader, unit)


def test_looking_up_a_name_raises_no_alarm(leader: Host) -> None:
    command = "ExecStart=/usr/bin/getent ahosts hostB"
    add_unit(leader, "lookup", f"Type=oneshot\nRestrictAddressFamilies=AF_UNIX\n{command}")
    protect(leader, "lookup")
    leader.run("systemctl", "start", "lookup")
    stop_verified(leader, "lookup")


def test_refusals_change_nothing(leader: Host) -> None:
    add_unit(leader, "twice", "Type=oneshot\nExecStart=/bin/true ; /bin/true")
    assert "several commands" in protect(leader, "twice", status=FAILED)
    assert "no such unit" in protect(leader, "missing", status=FAILED)
    assert "--polcy" in protect(leader, "nginx", "--polcy", "base", status=FAILED)

    add_unit(leader, "plain", "ExecStart=/bin/sleep 60")
    folder = leader.path("/etc/systemd/system/plain.service.d")
    folder.mkdir()
    foreign = "[Service]\nExecStart=\nExecStart=/bin/sleep 30\n"
    for name, cause in (("zz-mvx.conf", "File exists"), ("zzz.conf", "had no effect")):
        (folder / name).write_text(foreign)
        leader.run("systemctl", "daemon-reload")
        assert cause in protect(leader, "plain", status=FAILED)
        assert [path.read_text() for path in folder.iterdir()] == [foreign]
        (folder / name).unlink()
    assert not list(folder.parent.glob("*.d/zz-mvx.conf"))


def test_undoing(leader: Host) -> None:
    undo = protect(leader, "nginx").partition("To undo it:")[2]
    assert "already" in protect(leader, "nginx", status=FAILED)
    leader.run("systemctl", "restart", "nginx")
    leader.run("sh", "-c", undo)
    assert leader.show("nginx", "ActiveState") == "active"
    assert not any(map(proc.tracer, leader.processes("nginx")))
    leader.run("systemctl", "stop", "nginx")
