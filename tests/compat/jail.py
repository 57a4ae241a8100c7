"""Runs a command where it can do no harm.

Outside suites try privileged calls, and as root some of them set the clock or change the machine.
So a command runs without privileges, with only loopback for a network, and with process ids and
System V objects of its own, which also ends whatever it leaves behind.
"""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

NOBODY = 65534
NAMESPACES = ["--net", "--ipc", "--uts", "--pid", "--mount-proc", "--kill-child"]
# The shell stays as process 1, to reap orphans and because that process ignores signals. Every
# command sees its folder at the same short path, as a Unix socket's address has little room.
SET_UP = """
ip link set lo up && mount -t tmpfs none /dev/shm && mount --bind "$0" /tmp &&
  mount -t tmpfs -o size=1G none /tmp/work && cd /tmp/work || exit
env --default-signal "$@"
exit
"""
ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/tmp/work",
    "TMPDIR": "/tmp",
    "LANG": "C.UTF-8",
} | {
    # A sanitizer can reach no folder outside the jail.
    name: os.environ[name] + ":log_path=/tmp/sanitizer"
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")
    if name in os.environ
}


class JailError(Exception):
    pass


@dataclass(frozen=True)
class Exit:
    status: int | None  # None if the time limit ended it.
    output: str
    report: str  # What the command left in /tmp/report.json.


def _confinement(folder: Path) -> list[str]:
    drop = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all", "--no-new-privs"]
    enter = ["unshare", *NAMESPACES]
    if os.geteuid() == 0:
        drop += [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    else:
        enter += ["--map-current-user", "--keep-caps"]
    enter += ["sh", "-c", SET_UP, str(folder)]
    confirm = ["sh", "-c", 'touch /tmp/ready && exec "$@"', "sh"]
    return ["setpriv", "--pdeathsig=KILL", *enter, *drop, *confirm]


def _furnish(folder: Path, files: Mapping[str, Path | str]) -> None:
    folder.chmod(0o1777)
    (folder / "work").mkdir()
    for name, source in files.items():
        if isinstance(source, str):
            (folder / name).write_text(source)
            (folder / name).chmod(0o644)
        else:
            os.link(source, folder / name)


def run(command: Sequence[str], files: Mapping[str, Path | str], seconds: float) -> Exit:
    """`files` appear in the command's /tmp. Each is a text, or a file in the temporary folder."""
    with tempfile.TemporaryDirectory(prefix="mvx-compat.") as name:
        folder = Path(name) / "tmp"
        folder.mkdir()
        _furnish(folder, files)
        log = Path(name) / "output"
        status: int | None
        with log.open("ab") as output:
            try:
                status = subprocess.run(
                    [*_confinement(folder), *command],
                    env=ENVIRONMENT,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    timeout=seconds,
                ).returncode
            except subprocess.TimeoutExpired:
                status = None
        text = log.read_text(errors="replace")
        if not (folder / "ready").exists():
            raise JailError(
                f"cannot confine the suites: {text.strip()}\n"
                "Allow unprivileged user namespaces, or run this as root."
            )
        if findings := [path.read_text() for path in folder.glob("sanitizer.*")]:
            raise JailError("a sanitizer has reported an error:\n" + "".join(findings))
        report = folder / "report.json"
        return Exit(status, text, report.read_text() if report.exists() else "")
