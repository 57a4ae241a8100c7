"""Virtual machines with a Soft-RoCE device, under QEMU's software emulation."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import socket
import subprocess
from collections.abc import Iterable
from pathlib import Path

RUNFILES = Path(__file__).absolute().parents[2]
KERNEL = RUNFILES.parent / "guest_kernel"

# Seconds of silence that count as a hang. No test depends on anything being quicker.
PATIENCE = float(os.environ.get("MVX_TEST_PATIENCE", 300))

Word = str | int | Path


class Image:
    """What guests boot from. They see the host's /usr, and `programs` in /opt, both read-only."""

    def __init__(self, folder: Path, programs: Iterable[str]) -> None:
        self.folder = folder
        self.opt = folder / "opt"
        self.opt.mkdir()
        for program in programs:
            shutil.copy(RUNFILES / program, self.opt)

        root = folder / "root"
        shutil.copytree(KERNEL, root / "boot", ignore=shutil.ignore_patterns("vmlinuz"))
        shutil.copy("/bin/busybox", root / "boot")
        shutil.copy(RUNFILES / "tests/rdma/init", root)
        for name in ["dev", "etc/libibverbs.d", "opt", "proc", "sys", "tmp", "usr"]:
            (root / name).mkdir(parents=True)
        for name in ["bin", "lib", "lib64", "sbin"]:
            (root / name).symlink_to(f"usr/{name}")
        (root / "etc/libibverbs.d/rxe.driver").write_text("driver rxe\n")

        self.initramfs = folder / "initramfs"
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        pack = ["/bin/busybox", "cpio", "-o", "-H", "newc", "-R", "0:0", "-F", str(self.initramfs)]
        subprocess.run(pack, input=names, text=True, cwd=root, check=True, capture_output=True)


class Guest(contextlib.ExitStack):
    """A machine that boots in the background, and then runs commands as root in its /tmp.

    Its device rxe0 has `address`. `cable` is one end of a socket pair that joins two guests.
    """

    def __init__(self, image: Image, address: str, cable: socket.socket | None = None) -> None:
        super().__init__()
        self.address = address
        self._console = image.folder / f"console-{address}"
        self._booted = False
        self._numbers = itertools.count()
        self._shell, far_end = socket.socketpair()
        self._shell.settimeout(PATIENCE)
        self.enter_context(self._shell)

        link = "eth0" if cable else "dummy0"
        settings = "console=ttyS0 quiet panic=-1 no_timer_check mitigations=off cryptomgr.notests"
        command = ["qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"]
        command += ["-accel", "tcg", "-cpu", "max", "-smp", "1", "-m", "1024"]
        command += ["-kernel", str(KERNEL / "vmlinuz"), "-initrd", str(image.initramfs)]
        command += ["-append", f"{settings} link={link} address={address}"]
        command += ["-serial", "stdio", "-serial", "chardev:shell"]
        command += ["-chardev", f"socket,id=shell,fd={far_end.fileno()}"]
        for tag, path in [("usr", Path("/usr")), ("opt", image.opt)]:
            access = "security_model=none,readonly=on,multidevs=remap"
            command += ["-virtfs", f"local,path={path},mount_tag={tag},{access}"]
        passed = [far_end.fileno()]
        if cable:
            mac = "52:54:" + socket.inet_aton(address).hex(":")
            command += ["-netdev", f"socket,id=cable,fd={cable.fileno()}"]
            command += ["-device", f"virtio-net-pci,netdev=cable,mac={mac},romfile="]
            passed.append(cable.fileno())

        with far_end, open(self._console, "wb") as console:
            machine = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=console, stderr=console, pass_fds=passed
            )
        self.callback(machine.wait)
        self.callback(machine.kill)

    def _read_until(self, pattern: str) -> re.Match[str]:
        text = ""
        while not (match := re.search(pattern, text, re.DOTALL)):
            chunk = b""
            with contextlib.suppress(TimeoutError, ConnectionError):
                chunk = self._shell.recv(1 << 16)
            if not chunk:
                console = self._console.read_text(errors="replace")
                raise AssertionError(f"the guest died or hangs\n{text}\n{console[-4000:]}")
            text += chunk.decode(errors="replace")
        return match

    def shell(self, script: str) -> tuple[int, str]:
        """Runs `script` in the guest's one shell, and returns its status and all its output."""
        if not self._booted:
            self._read_until("ready\n")
            self._booted = True
        self._shell.sendall(f'{{ {script}\n}} </dev/null 2>&1; echo "<status $?>"\n'.encode())
        match = self._read_until(r"^(.*)<status (\d+)>\n")
        return int(match[2]), match[1]

    def run(self, *command: Word, status: int = 0) -> str:
        """The output of a command that has to end with `status`."""
        actual, output = self.shell(shlex.join(map(str, command)))
        assert actual == status, output
        return output

    def start(self, *command: Word) -> "Job":
        return Job(self, f"log-{next(self._numbers)}", command)

    def kill_jobs(self) -> None:
        self.shell("jobs -p >jobs; xargs -r kill -KILL <jobs; wait")


class Job:
    """A command that runs in the background of a guest."""

    def __init__(self, guest: Guest, log: str, command: Iterable[Word]) -> None:
        self._guest = guest
        self._log = log
        started = guest.shell(f": >{log}; {shlex.join(map(str, command))} >{log} 2>&1 & echo $!")
        self.pid = int(started[1])

    @property
    def output(self) -> str:
        return self._guest.run("cat", self._log)

    def until_printed(self, text: str) -> None:
        found = shlex.join(["grep", "-qF", text, self._log])
        wait = f"until {found} || ! kill -0 {self.pid}; do sleep 0.3; done; {found}"
        assert self._guest.shell(wait)[0] == 0, self.output

    def ends(self, status: int = 0) -> None:
        assert self._guest.shell(f"wait {self.pid}")[0] == status, self.output
