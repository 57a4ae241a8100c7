"""Debian hosts with a real systemd, each in namespaces of its own, joined by a private bridge."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests import proc
from tests.harness import PATIENCE, Word, eventually

BOOT = Path(__file__).absolute().parent / "boot.sh"
BASE = Path("/var/cache/mvx-tests/bookworm")
ADDRESSES = {"hostA": "10.74.10.1", "hostB": "10.74.10.2", "hostC": "10.74.10.3"}
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}
CLONE_NEWNET = 0x40000000


def run(*command: Word, status: int | None = 0, text: str = "", patience: float = PATIENCE) -> str:
    """All that the command prints. It has to end with `status`, unless that is None."""
    done = subprocess.run(
        list(map(str, command)),
        input=text,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=ENVIRONMENT,
        errors="replace",
        timeout=patience,
        check=False,
    )
    assert status in {None, done.returncode}, f"{command}: {done.returncode}\n{done.stdout[-4000:]}"
    return done.stdout


def prepare_base(packages: Sequence[str]) -> None:
    """Makes the folder that all hosts start from, or adds the packages that it lacks."""
    if not BASE.exists():
        draft = BASE.with_suffix(".draft")
        run("rm", "-rf", "--one-file-system", draft)
        draft.mkdir(parents=True)
        run(
            "unshare", "--mount", "debootstrap", "--variant=minbase", BASE.name, draft, patience=900
        )
        draft.rename(BASE)
    installed = run("chroot", BASE, "dpkg-query", "--show", "--showformat=${Package}\n").split()
    if missing := sorted(set(packages) - set(installed)):
        # Installing a server must not start it on this machine.
        policy = BASE / "usr/sbin/policy-rc.d"
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        (BASE / "etc/hosts").write_text(Path("/etc/hosts").read_text())
        apt = ("chroot", str(BASE), "apt-get", "--yes", "--no-install-recommends")
        run(*apt, "update", patience=900)
        run(*apt, "install", *missing, patience=900)
        policy.unlink()


class Host:
    def __init__(self, name: str, folder: Path, network: str, cgroup: Path) -> None:
        self.name, self._folder, self._network, self._cgroup = name, folder, network, cgroup
        self._container: subprocess.Popen[bytes] | None = None
        self._init = 0

    def boot(self) -> None:
        self._cgroup.mkdir()
        enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(self._cgroup)]
        enter += ["nsenter", f"--net=/run/netns/{self._network}"]
        enter += ["unshare", "-mpuiC", "--kill-child"]
        container = self._container = subprocess.Popen(
            [*enter, str(BOOT), str(BASE), str(self._folder), self.name],
            stdin=subprocess.DEVNULL,
            env=ENVIRONMENT,
            start_new_session=True,
        )

        def find_init() -> int | None:
            assert container.poll() is None, f"{self.name} did not boot"
            below = proc.descendants(container.pid)
            return below[0] if below and proc.status(below[0]).get("Name") == "systemd" else None

        self._init = eventually("systemd", find_init)
        state = ("systemctl", "is-system-running")
        eventually("the boot", lambda: re.match("running|degraded", self.run(*state, status=None)))

    def reboot(self) -> None:
        assert self._container
        self.run("systemctl", "reboot", status=None)
        self._container.wait(PATIENCE)
        self.cut_power()
        self.boot()

    def cut_power(self) -> None:
        if self._container and self._container.poll() is None:
            # The end of process 1 is the end of all in its namespace.
            for init in proc.descendants(self._container.pid)[:1]:
                os.kill(init, signal.SIGKILL)
            self._container.wait(PATIENCE)
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)

    def run(self, *command: Word, status: int | None = 0, text: str = "") -> str:
        return run("nsenter", "--all", "--target", self._init, *command, status=status, text=text)

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self._init}/root{inside}")

    def show(self, unit: str, name: str) -> str:
        return self.run("systemctl", "show", "--value", "--property", name, unit).strip()

    def journal(self, unit: str, *flags: str) -> str:
        self.run("journalctl", "--sync")
        return self.run("journalctl", "--output=cat", "--unit", unit, *flags)

    def processes(self, unit: str) -> list[int]:
        """The unit's processes, by the ids that they have outside the host."""
        group = self._cgroup / self.show(unit, "ControlGroup").lstrip("/")
        return list(map(int, (group / "cgroup.procs").read_text().split()))

    def enter_network(self) -> None:
        """Moves the calling thread into the host's network."""
        with open(f"/run/netns/{self._network}") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0


@contextlib.contextmanager
def booted_hosts(folder: Path) -> Iterator[list[Host]]:
    """One running host for each of ADDRESSES."""
    prefix = f"mvx-systemd-{os.getpid()}"
    cgroups = Path(run("findmnt", "--types=cgroup2", "--noheadings", "--output=TARGET").split()[0])
    with contextlib.ExitStack() as stack:

        def add_network(name: str) -> None:
            run("ip", "netns", "add", name)
            stack.callback(run, "ip", "netns", "delete", name)

        add_network(prefix)
        run("ip", "-n", prefix, "link", "add", "switch", "up", "type", "bridge")
        hosts = []
        for name, address in ADDRESSES.items():
            network = f"{prefix}-{name}"
            add_network(network)
            cable = ("type", "veth", "peer", "eth0", "netns", network)
            run("ip", "-n", prefix, "link", "add", name, "up", "master", "switch", *cable)
            setup = f"address add {address}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
            run("ip", "-n", network, "-batch", "-", text=setup)

            etc = folder / name / "changes/etc"
            etc.mkdir(parents=True)
            names = ADDRESSES | {"localhost": "127.0.0.1"}
            (etc / "hosts").write_text("".join(f"{at} {host}\n" for host, at in names.items()))
            (etc / "resolv.conf").write_text("")

            hosts.append(Host(name, folder / name, network, cgroups / network))
            stack.callback(hosts[-1].cut_power)
            hosts[-1].boot()
        yield hosts
