"""A program takes random steps on every kind of output. Both ends see what they do natively.

--test_env=MVX_TEST_SEEDS=100-200 tries other seeds, with each set of flags.
"""

import os
import select
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import PATIENCE, RUNFILES, Bench
from tests.outputs.channels import Channel, Fifo, File, Pipe, Plan, Terminal
from tests.outputs.peers import Names
from tests.outputs.script import DATA, Op, Step
from tests.outputs.sockets import (
    Tcp,
    Udp,
    UdpAddressed,
    Unix,
    UnixAddressed,
    UnixDatagrams,
    UnixPackets,
)

# The flags of mvx-leader, or None to run without it.
Flags = list[str] | None

ROUNDS = 150
# A second native run shows that the scripts leave nothing to timing.
SEEDS: list[tuple[Flags, range]] = [
    (None, range(1, 4)),
    ([], range(1, 13)),
    (["--threads=wall-of-clocks"], range(13, 16)),
    (["--max-lag=64KiB"], range(16, 19)),
]
if chosen := os.environ.get("MVX_TEST_SEEDS"):
    first, _, last = chosen.partition("-")
    SEEDS = [(flags, range(int(first), int(last or first) + 1)) for flags, _ in SEEDS]


def every_kind(plan: Plan) -> list[Channel]:
    kinds = [Tcp, Tcp, Udp, UdpAddressed, Unix, UnixPackets, UnixDatagrams, UnixAddressed]
    kinds += [Pipe, Fifo, Terminal]
    twice = [plan.chance.choice([0, os.O_APPEND]) for _ in range(2)]
    return [
        *(kind(plan, f"{kind.__name__}{number}") for number, kind in enumerate(kinds)),
        File(plan, "File", 0),
        File(plan, "AppendedFile", os.O_APPEND),
        File(plan, "FileOpenedTwice", *twice),
    ]


def add_child(plan: Plan, channels: list[Channel]) -> int:
    """Adds a child that uses these outputs, and ends right after a send. Returns its slot."""
    fork = Step(Op.FORK, next(plan.slots))
    plan.steps.append(fork)
    start = len(plan.steps)
    plan.steps.append(Step(Op.PID, owner=f"child {fork.slot}"))
    for _ in range(plan.chance.randint(0, 8)):
        plan.chance.choice(channels).act()
    plan.chance.choice(channels).burst()
    # The datagrams of a killed sender may name the monitor's process, as docs/outputs.md says.
    may_die = not any(isinstance(channel, UnixDatagrams) for channel in channels)
    plan.steps.append(Step(Op.EXIT, a=plan.chance.random() < 0.4 and may_die))
    fork.a = len(plan.steps) - start
    return fork.slot


def compose(plan: Plan) -> list[Channel]:
    chance = plan.chance
    plan.steps.append(Step(Op.PID, owner="the parent"))
    channels = every_kind(plan)
    # Only one process at a time uses an output, so that its order is certain.
    free = list(channels)
    lent: dict[int, list[Channel]] = {}
    for _ in range(ROUNDS):
        luck = chance.random()
        if luck < 0.04 and len(free) > 6:
            chance.shuffle(free)
            lent[add_child(plan, free[:3])], free = free[:3], free[3:]
        elif luck < 0.2 and lent:
            child, returned = lent.popitem()
            plan.steps.append(Step(Op.REAP, child))
            free += returned
        elif luck > 0.92:
            chance.choice(free).duplicate()
        else:
            channel = chance.choice(free)
            for _ in range(chance.randint(1, 6)):
                channel.act()
    # Children that are left may outlive their parent.
    for channel in chance.sample(free, len(free)):
        channel.end()
    plan.steps.append(Step(Op.EXIT))
    return channels


def observe(bench: Bench, flags: Flags, seed: int) -> dict[str, list[str]]:
    """Runs a script, and returns what the program and each peer saw."""
    plan = Plan(bench.new_folder(), seed)
    channels = compose(plan)
    (plan.folder / "data").write_bytes(DATA)
    (plan.folder / "script").write_bytes(b"".join(step.pack() for step in plan.steps))
    # It ends when the last process does.
    lifeline, held_end = os.pipe()
    bench.callback(os.close, lifeline)
    inherited = [*plan.inherited, held_end]
    command = [*(flags or ()), RUNFILES / "tests/outputs/scripted", int(PATIENCE * 0.9)]
    start = bench.start if flags is None else bench.leader
    job = start(*command, cwd=plan.folder, pass_fds=inherited)
    for fd in inherited:
        os.close(fd)

    peers = [peer for channel in channels for peer in channel.peers]
    ended = threading.Event()
    with ThreadPoolExecutor(len(peers)) as pool:
        served = [pool.submit(peer.serve, ended) for peer in peers]
        try:
            (job.ends if flags is None else job.verified)()
            assert select.select([lifeline], [], [], PATIENCE)[0], "a child hangs"
            assert not job.stderr
        finally:
            job.kill()
            ended.set()
    for each in served:
        each.result()

    names = Names()
    seen: dict[str, list[str]] = {}
    lines = (plan.folder / "results").read_text().splitlines()
    for number, result, broken_pipes in sorted(tuple(map(int, line.split())) for line in lines):
        step = plan.steps[number]
        if step.op in (Op.PID, Op.PORT):
            (names.pids if step.op == Op.PID else names.ports)[result] = step.owner
        else:
            shown = f"step {number}, {step}: {step.outcome(result, broken_pipes)}"
            seen.setdefault(f"the program's end of {step.owner}", []).append(shown)
    return seen | {f"the far end of {channel.name}": channel.saw(names) for channel in channels}


def first_difference(native: list[str], other: list[str]) -> str:
    pairs = zip([*native, "nothing more"], [*other, "nothing more"], strict=False)
    return next(f"\n  natively {a}\n  this run {b}" for a, b in pairs if a != b)


@pytest.mark.parametrize(
    ("flags", "seed"), [(flags, seed) for flags, seeds in SEEDS for seed in seeds], ids=str
)
def test_both_ends(bench: Bench, flags: Flags, seed: int) -> None:
    native, other = observe(bench, None, seed), observe(bench, flags, seed)
    differences = [
        f"{end}:{first_difference(lines, other.get(end, []))}"
        for end, lines in native.items()
        if lines != other.get(end)
    ]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)
