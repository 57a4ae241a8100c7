"""A short seeded run of every fuzz target."""

import re
import subprocess
from pathlib import Path

import pytest

FUZZ = (
    "tests/fuzz/fuzz",
    "--elf=tests/fuzz/sample.so",
    "--recording=tests/operations/version1.mvx",
)
TARGETS = subprocess.run(FUZZ, capture_output=True, text=True).stdout.split()
# Each target takes about half a second.
RUNS = {
    "follower": 50,
    "snapshot": 60,
    "sync_sites": 300,
    "gates": 500,
    "recording": 500,
    "pem": 300,
}


def test_targets_are_found() -> None:
    assert {"follower", "snapshot", "leader", "elf", "ring"} <= set(TARGETS)


@pytest.mark.parametrize("target", TARGETS)
def test_target(target: str, tmp_path: Path) -> None:
    flags = f"-seed=1 -runs={RUNS.get(target, 1500)} -timeout=60 -reload=0 -print_funcs=0".split()
    run = subprocess.run(
        [*FUZZ, f"--target={target}", *flags, f"-artifact_prefix={tmp_path}/", tmp_path],
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert run.returncode == 0, run.stderr[-6000:]
    # A target that refused all its input at the door would learn nothing.
    seeded, final = re.findall(r"(?:INITED|DONE) +cov: \d+ ft: (\d+)", run.stderr)
    assert int(final) > int(seeded)
