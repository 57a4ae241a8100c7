"""What a joiner is like, when it is refused, and what a quorum does."""

import os
import signal

import pytest

from tests import proc
from tests.harness import FAILED, Bench, Daemon, Job, eventually
from tests.healing.steering import Control

# Prints a value from its memory for each line that it reads.
TELLER = (
    "sh",
    "-c",
    "value=balance-100; echo started; while read word; do echo $word $value; done",
)


def tell(run: Job, word: str) -> None:
    run.feed(word + "\n")
    run.until_printed(f"{word} balance-100")


def teller(bench: Bench, control: Control, *flags: str, followers: list[Daemon]) -> Job:
    run = bench.leader(control.flag, *flags, *TELLER, followers=followers)
    run.until_printed("started")
    return run


def corrupt(job: Job) -> None:
    (variant,) = job.variants()
    while address := proc.find(variant, b"balance-100"):
        proc.poke(variant, address, b"balance-999")


def code_of(job: Job) -> list[int]:
    return [region.start for region in proc.regions(job.variants()[0]) if "x" in region.permissions]


def test_joiner_has_its_sources_layout_and_catches_corruption(bench: Bench) -> None:
    source, joiner, control = bench.follower(), bench.follower(), Control(bench)
    run = teller(bench, control, followers=[source])
    layout = code_of(source)
    control.add(joiner.address)
    control.remove(source.address)
    tell(run, "replaced")
    assert code_of(joiner)[0] == layout[0] != code_of(run)[0]
    corrupt(run)
    run.feed("corrupted\n")
    assert run.diverged()["follower"] == joiner.address
    assert "corrupted" not in run.stdout


def test_joiner_gets_what_a_fork_would_not(bench: Bench) -> None:
    script = """import mmap
WIPEONFORK = 18
areas = [mmap.mmap(-1, 4096, kind) for kind in (mmap.MAP_PRIVATE,) * 2 + (mmap.MAP_SHARED,)]
for area, advice in zip(areas, (mmap.MADV_DONTFORK, WIPEONFORK, mmap.MADV_DONTFORK)):
    area.write(b"kept")
    area.madvise(advice)
print("started", flush=True)
input()
import os
if os.fork() == 0:
    print(areas[1][:4], flush=True)
    os._exit(0)
os.wait()
print([area[:4] for area in areas])
"""
    control = Control(bench)
    run = bench.leader(control.flag, "/usr/bin/python3", "-c", script)
    run.until_printed("started")
    for turn in range(2):
        control.replace_embedded(turn)
    run.feed("\n")
    assert run.ends().stdout.splitlines()[1:] == [str(bytes(4)), str([b"kept"] * 3)]


def test_joiner_can_remap_what_was_protected_in_parts(bench: Bench) -> None:
    script = """import ctypes, mmap
area = mmap.mmap(-1, 9 * 4096, mmap.MAP_PRIVATE)
area[0], area[-1] = 1, 2
middle = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(area)) + 4096)
ctypes.CDLL(None).mprotect(middle, 4096, 0)
input("started")
ctypes.CDLL(None).mprotect(middle, 4096, 3)
area.resize(1 << 24)
print(area[0], area[9 * 4096 - 1], area[-1])
"""
    control = Control(bench)
    run = bench.leader(control.flag, "/usr/bin/python3", "-c", script)
    run.until_printed("started")
    control.replace_embedded(0)
    run.feed("\n")
    assert run.ends().stdout == "started1 2 0\n"


def test_copy_has_no_vote_on_what_its_source_had_checked(bench: Bench) -> None:
    daemons, control = [bench.follower(), bench.follower()], Control(bench)
    run = teller(bench, control, "--quorum=2", "--follower-timeout=1h", followers=daemons)
    honest = proc.tracer(daemons[1].variants()[0])
    os.kill(honest, signal.SIGSTOP)
    corrupt(run)
    corrupt(daemons[0])
    run.feed("corrupted\n")
    control.command("follower", "add", "local-1")
    run.until("the copy", lambda: any(f["events_verified"] for f in control.followers()[2:]))
    os.kill(honest, signal.SIGCONT)
    assert run.diverged()["follower"] == daemons[1].address
    assert run.stdout == "started\n"


def test_lesser_processor_is_refused_by_name(bench: Bench) -> None:
    control, older = Control(bench), bench.follower(via=["env", "MVX_HIDE_CPU_FEATURES=ssse3"])
    run = teller(bench, control, followers=[bench.follower()])
    assert "lacks ssse3" in control.command("follower", "add", older.address).ends(FAILED).stderr
    tell(run, "unharmed")
    run.verified()


def test_partial_run_refuses_a_joiner_with_the_reason(bench: Bench) -> None:
    control = Control(bench)
    run = teller(bench, control, "--partial=libc.so.6:strfry", followers=[])
    assert "--partial" in control.command("follower", "add", "local-2").ends(FAILED).stderr
    run.ends()


def test_restarted_daemon_rejoins(bench: Bench) -> None:
    daemons, control = [bench.follower(), bench.follower()], Control(bench)
    run = teller(bench, control, "--min-followers=1", followers=daemons)
    for index in (0, 1):
        daemons[index].kill()
        tell(run, f"without {index}")
        daemons[index] = bench.follower(port=daemons[index].port)
        control.until_all_check(run)
    assert [each["joins"] for each in run.verified().report["followers"]] == [2, 2]


def test_follower_that_the_quorum_left_behind_keeps_the_order_of_vforks(bench: Bench) -> None:
    daemons = [bench.follower(), bench.follower()]
    script = (
        "echo started; read go; for i in 1 2 3 4 5 6 7 8 9; do /bin/true; done; echo done; read x"
    )
    flags = ["--quorum=1", "--follower-timeout=1h"]
    run = bench.leader(*flags, "sh", "-c", script + "; exit 0", followers=daemons)
    run.until_printed("started")
    monitor = proc.tracer(daemons[0].variants()[0])
    os.kill(monitor, signal.SIGSTOP)
    run.feed("\n")
    run.until_printed("done")
    os.kill(monitor, signal.SIGCONT)
    run.verified()


def test_outvoted_follower_is_replaced(bench: Bench) -> None:
    daemons, control = [bench.follower() for _ in range(3)], Control(bench)
    run = teller(bench, control, "--quorum=2", followers=daemons)
    tell(run, "started")
    eventually(
        "all to be as far", lambda: len({f["events_verified"] for f in control.followers()}) == 1
    )
    corrupt(daemons[0])
    tell(run, "outvoted")
    run.until("its replacement", lambda: "has joined" in run.stderr)
    tell(run, "replaced")
    assert run.verified().report["followers"][0]["outvotes"] == 1


@pytest.mark.parametrize("quorum", [1, 2, 3])
def test_no_quorum_lets_the_leaders_corruption_out(bench: Bench, quorum: int) -> None:
    daemons = [bench.follower() for _ in range(3)]
    run = teller(bench, Control(bench), f"--quorum={quorum}", followers=daemons)
    corrupt(run)
    run.feed("corrupted\n")
    assert run.diverged()["syscall"] == "write"
    assert run.stdout == "started\n"
