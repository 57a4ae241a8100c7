"""Generated instructions do to a segment what they do to private memory, on both paths.

It takes a sample of the sweep. MVX_ALL_INSTRUCTIONS=1 runs all of it.
"""

import os
import random

from tests.harness import RUNFILES, Bench
from tests.shm.instructions import generate
from tests.shm.programs import PROGRAMS, accesses

SEED = 1
SAMPLE = 400


def test_instructions(bench: Bench) -> None:
    written, code = generate(SEED)
    (bench.work / "cases.s").write_text(code)
    source = PROGRAMS / "differential.c"
    bench.run(
        "gcc", "-O2", "-D_GNU_SOURCE", "-I", RUNFILES, "-o", "differential", source, "cases.s"
    )
    runnable = list(map(int, bench.run("./differential", "list").split()))
    cases = [number for number in runnable if number < written]
    swept = runnable[len(cases) :]
    assert len(cases) > 60 and len(swept) > SAMPLE
    cases += (
        swept
        if os.environ.get("MVX_ALL_INSTRUCTIONS")
        else random.Random(SEED).sample(swept, SAMPLE)
    )

    run = bench.leader("--outputs=direct", "./differential")
    run.feed(" ".join(map(str, cases)))
    assert run.verified().stdout == "ok\n"
    agent, monitor = accesses(run)
    assert agent > 2 * len(cases) and monitor > 7 * len(cases)
