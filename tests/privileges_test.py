"""Programs give up root under mvx, and mvx needs none. Bazel's sandbox has too few users."""

import os

import pytest

from tests.harness import GUESTS, NOT_ROOT, PROBES, Bench

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root")


@as_root
def test_program_drops_its_privileges(bench: Bench, policy: str) -> None:
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    script = "id -u; id -G; seq 3 | wc -l; test -w / || echo denied; seq -f 'x%g' 100000 >&2"
    run = bench.leader("--policy", policy, *as_nobody, "sh", "-c", script, cwd="/").verified()
    assert run.stdout.split() == ["65534", "65534", "3", "denied"]
    # Its writes to an inherited file are still held, though mvx may lack CAP_SYS_RESOURCE.
    [writes] = (stop for stop in run.report["stops"] if stop["cause"] == "write")
    assert policy == "lockstep" or writes["waits"] < 20


@as_root
def test_program_makes_network_devices(bench: Bench) -> None:
    command = ("unshare", "--net", PROBES / "interfaces")
    assert bench.leader(*command).verified().stdout == bench.run(*command)


@as_root
def test_host_whose_memory_files_are_not_executable_by_default(bench: Bench) -> None:
    # The setting belongs to the process namespace. A kernel before 6.3 has none.
    script = 'f=/proc/sys/vm/memfd_noexec; if [ -e $f ]; then echo 1 >$f || exit; fi; "$@"'
    via = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, "sh"]
    assert bench.leader(GUESTS["spawn"], via=via).verified().stdout.endswith("\nok\n")


@pytest.mark.parametrize("name", ["identity", "spawn", "main_exits_first"])
def test_mvx_needs_no_privileges(bench: Bench, name: str, policy: str) -> None:
    run = bench.leader("--policy", policy, GUESTS[name], via=NOT_ROOT).verified()
    assert run.stdout.endswith("\nok\n")
