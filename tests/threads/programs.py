"""The threaded guests, and the generated ones."""

import os
from pathlib import Path

from tests.harness import RUNFILES, Bench
from tests.threads.generator import generate

HERE = RUNFILES / "tests/threads"
PARALLEL_MODES = ("wall-of-clocks", "partial-order", "total-order")
GUESTS = {
    path.name: path
    for path in sorted((HERE / "bin").iterdir())
    if os.access(path, os.X_OK) and path.suffix != ".so"
}
# More of them: --test_env=MVX_TEST_SEEDS=200
SEEDS = range(int(os.environ.get("MVX_TEST_SEEDS", 6)))


def generated(bench: Bench, seed: int) -> Path:
    """Every other one has plain atomic moves, and is built with mvx-cc."""
    marked = seed % 2 == 1
    (bench.work / "generated.c").write_text(generate(seed, marked))
    compiler = RUNFILES / "agents/compiler/mvx-cc" if marked else "gcc"
    flags = (("-O2", "-O0", "-Os")[seed % 3], "-g", "-D_GNU_SOURCE", "-pthread", "-I", RUNFILES)
    bench.run(compiler, *flags, "generated.c", "-o", "generated")
    return bench.work / "generated"
