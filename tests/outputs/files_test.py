"""After a divergence, no file holds a write that was not verified."""

import socket
from pathlib import Path

import pytest

from tests.harness import Bench, Job
from tests.outputs.snippets import await_pause, run, unverified

OLD = b"." * 100_000

# Each opens `data` as `fd`, and says how `put` writes there.
WAYS = {
    "append": "fd = os.open('data', os.O_WRONLY | os.O_APPEND); put = lambda b: os.write(fd, b)",
    "overwrite": "fd = os.open('data', os.O_RDWR); put = lambda b: os.write(fd, b)",
    "write-only": "fd = os.open('data', os.O_WRONLY); put = lambda b: os.writev(fd, [b, b])",
    "same-place": "fd = os.open('data', os.O_RDWR); put = lambda b: os.pwrite(fd, b, 7)",
    "over-the-end": """fd = os.open('data', os.O_RDWR)
put = lambda b: os.pwritev(fd, [b * 100], os.fstat(fd).st_size - 5)""",
    "after-a-hole": """fd = os.open('data', os.O_RDWR)
put = lambda b: os.pwrite(fd, b, os.fstat(fd).st_size + 5000)""",
    "large": "fd = os.open('data', os.O_RDWR); put = lambda b: os.write(fd, b * 10_000)",
    "made-to-append": """fd = os.open('data', os.O_RDWR); put = lambda b: os.write(fd, b)
for _ in OFTEN: put(b'early')
fcntl.fcntl(os.dup(fd), fcntl.F_SETFL, os.O_APPEND)""",
}
LEAK = """
for _ in OFTEN: put(b"good" * 6)
pause("ready")
put(b"fine" * 6), put(secret), put(b"last" * 6)
"""


def start(bench: Bench, code: str, *flags: str) -> tuple[Job, Path]:
    data = bench.work / "data"
    data.write_bytes(OLD)
    return run(bench, flags, code), data


def await_bytes(job: Job, data: Path, wanted: bytes, count: int = 1) -> None:
    job.until(repr(wanted), lambda: data.read_bytes().count(wanted) >= count)


@pytest.mark.parametrize("threads", ["serial", "wall-of-clocks"])
@pytest.mark.parametrize("way", WAYS)
def test_unverified_writes_are_undone_and_saved(bench: Bench, way: str, threads: str) -> None:
    job, data = start(bench, WAYS[way] + LEAK + "os.read(0, 1)", f"--threads={threads}")
    await_pause(job, "ready")
    verified = data.read_bytes()
    with unverified(job):
        await_bytes(job, data, b"last")
    (file,) = job.diverged()["files"]

    # The write before the leak may have been verified on its own.
    assert (file["path"], file["undone"]) == (str(data), True)
    assert file["writes"] in {2, 3}
    assert file["writes"] == 2 or data.read_bytes() == verified
    assert set(data.read_bytes()) <= set(b".\0goodfinearly")
    saved = Path(file["saved"])
    assert b"last" in saved.read_bytes()
    assert saved.stat().st_size == sum(each["size"] for each in file["removed"])
    assert saved.is_relative_to(bench.environment["TMPDIR"])
    assert saved.parent.stat().st_mode & 0o077 == 0
    assert str(saved) in job.stderr


def test_file_that_was_closed_since_is_undone(bench: Bench) -> None:
    job, data = start(bench, WAYS["append"] + LEAK + "os.close(fd)")
    with unverified(job):
        await_bytes(job, data, b"last")
    assert job.diverged()["files"][0]["undone"]
    assert data.read_bytes().endswith((b"good", b"fine"))


@pytest.mark.parametrize("mode", ["os.O_APPEND", "0"])
def test_appends_of_several_processes_are_undone(bench: Bench, mode: str) -> None:
    code = f"""
        fd = os.open("data", os.O_WRONLY | {mode})
        os.lseek(fd, 0, os.SEEK_END)
        gate, opener = os.pipe()
        leads = all(os.fork() for _ in range(3))
        for _ in OFTEN:
            os.write(fd, b"good\\n")
        if leads:
            while os.fstat(fd).st_size < 100_000 + 4 * 5 * len(OFTEN):
                time.sleep(0.01)
            pause("ready")
            os.write(fd, secret)
            os.write(opener, b"abc")
        else:
            os.read(gate, 1)
        for number in range(300):
            os.write(fd, b"%d %d\\n" % (os.getpid(), number) * (1 + number % 40))
        os.write(fd, b"last\\n")
        os.read(gate, 1) if not leads else os.wait()
    """
    job, data = start(bench, code)
    with unverified(job):
        await_bytes(job, data, b"last", 4)
    assert job.diverged()["files"][0]["undone"]
    assert data.read_bytes() == OLD + b"good\n" * 80


def test_no_acknowledged_write_is_undone(bench: Bench) -> None:
    ours, theirs = socket.socketpair()
    code = f"""
        fd = os.open("data", os.O_WRONLY | os.O_CREAT)
        for number in range(20_000):
            os.write(fd, secret if number == 15_000 else b"%024d" % number)
            os.write({theirs.fileno()}, b"+")
    """
    with ours, theirs:
        job = run(bench, [], code, pass_fds=[theirs.fileno()])
        theirs.close()
        acknowledged = len(ours.makefile("rb").read())
    job.diverged()
    kept = (bench.work / "data").read_bytes()
    assert 0 < acknowledged <= len(kept) // 24 <= 15_000
    assert kept == b"".join(b"%024d" % number for number in range(len(kept) // 24))


def test_file_that_an_outsider_has_changed_is_only_named(bench: Bench) -> None:
    job, data = start(bench, WAYS["append"] + LEAK)
    with unverified(job):
        await_bytes(job, data, b"last")
        with data.open("ab") as outsider:
            outsider.write(b"foreign")
        changed = data.read_bytes()
    (file,) = job.diverged()["files"]
    assert (file["path"], file["undone"]) == (str(data), False)
    assert data.read_bytes() == changed
    assert f"to {data}: another writer" in job.stderr


@pytest.mark.parametrize(
    "change",
    [
        "os.ftruncate(fd, int(secret) % 99_991)",
        "os.posix_fallocate(fd, 0, 200_000 + int(secret) % 99_991)",
        "os.pwrite(fd, secret * 200_000, 0)",
        "os.pwritev(fd, [secret], 0, os.RWF_APPEND)",
        "os.sendfile(fd, source, 0, 10 + int(secret) % 99_991)",
        "os.copy_file_range(source, fd, 10 + int(secret) % 99_991)",
    ],
)
def test_change_that_cannot_be_undone_waits(bench: Bench, change: str) -> None:
    data = bench.work / "data"
    data.write_bytes(OLD * 50)
    opening = "fd = os.open('data', os.O_RDWR); source = os.open(sys.executable, os.O_RDONLY)\n"
    assert run(bench, [], opening + change).diverged()["files"] == []
    assert data.read_bytes() == OLD * 50


@pytest.mark.parametrize("flag", ["--outputs=direct", "--on-divergence=alert"])
def test_nothing_is_undone_where_replies_do_not_wait(bench: Bench, flag: str) -> None:
    job, data = start(bench, WAYS["append"] + LEAK, flag)
    with unverified(job):
        await_bytes(job, data, b"last")
    assert job.ends(0 if "alert" in flag else 121).report["divergence"]["files"] == []
    assert data.read_bytes().endswith(b"last")


def test_written_program_can_be_executed_at_once(bench: Bench) -> None:
    code = """
        fd = os.open("copy", os.O_WRONLY | os.O_CREAT, 0o700)
        os.write(fd, open("/bin/true", "rb").read())
        os.close(fd)
        os.execv("copy", ["true"])
    """
    run(bench, [], code).verified()
