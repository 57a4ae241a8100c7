"""Differences that are easy to miss are found, and less diversity is never a secret."""

import contextlib
import fcntl
import os
import socket

import pytest

from tests.harness import DIVERGED, FAILED, GUESTS, PROBES, Bench


@pytest.mark.parametrize("whose", ["parent", "child"])
def test_place_of_a_childs_id_is_compared(bench: Bench, whose: str) -> None:
    divergence = bench.leader(PROBES / "misplaced_id", whose).diverged()
    assert (divergence["syscall"], divergence["kind"]) == ("clone", "argument")
    bench.leader("--diversity=none", PROBES / "misplaced_id", whose).verified()


def test_maps_of_another_proc_are_translated(bench: Bench) -> None:
    command = ("unshare", "-pf", "--mount-proc", "grep", "-m1", "libc", "/proc/self/maps")
    run = bench.leader(*command)
    assert run.diverged()["kind"] == "data"
    assert run.stdout == ""
    assert "libc" in bench.leader("--diversity=none", *command).verified().stdout


def test_heap_that_cannot_move_is_reported(bench: Bench) -> None:
    run = bench.leader("--diversity=full", f"{PROBES}/call_site.no-pie", "libc", 1).verified()
    assert "[heap]" in run.report["not_diversified"]
    assert "cannot move the heap" in run.stderr


@pytest.mark.parametrize(("limit", "listed"), [("unlimited", ["[mappings]"]), ("8388608", [])])
def test_mappings_that_cannot_move_are_reported(
    bench: Bench, limit: str, listed: list[str]
) -> None:
    run = bench.leader("--diversity=full", "ls", via=("prlimit", f"--stack={limit}:")).verified()
    assert run.report["not_diversified"] == listed
    assert ("ulimit -s" in run.stderr) == bool(listed)


@pytest.mark.parametrize("linking", [[], ["-static"]], ids=["dynamic", "static"])
def test_shared_canary_is_reported(bench: Bench, linking: list[str]) -> None:
    (bench.work / "main.c").write_text("int main(void) { return 0; }")
    bench.run("musl-gcc", "-fstack-protector-all", *linking, "main.c")
    run = bench.leader("./a.out").verified()
    assert "[stack canary]" in run.report["not_diversified"]
    assert run.stderr.count("same stack canary") == 1
    assert bench.leader("--diversity=none", "./a.out").verified().stderr == ""


def test_code_that_cannot_move_is_reported(bench: Bench) -> None:
    command = (f"{PROBES}/call_site.no-pie", "libc", 1)
    assert "call_site.no-pie cannot be moved" in bench.leader(*command).verified().stderr
    assert bench.leader("--diversity=none", *command).verified().stderr == ""


@pytest.mark.parametrize("mode", ["serial", "wall-of-clocks"])
@pytest.mark.parametrize("name", ["timers", "queued_signals", "dlopen", "many_threads", "own_maps"])
def test_sliding_images_raises_no_false_alarm(bench: Bench, name: str, mode: str) -> None:
    bench.leader("--slide-images", "--threads", mode, GUESTS[name]).verified()


def test_images_that_need_alignment_keep_it_and_are_reported(bench: Bench) -> None:
    (bench.work / "part.c").write_text("_Alignas(65536) char part[8];")
    (bench.work / "main.c").write_text("""
        _Alignas(65536) char own[8];
        char* dlsym(void*, const char*);
        int main(void) {
          char* volatile address = own;
          return ((long)address | (long)dlsym(0, "part")) % 65536 != 0;
        }""")
    bench.run("gcc", "-shared", "-fPIC", "-o", "part.so", "part.c")
    bench.run("gcc", "main.c", "-Wl,--no-as-needed", "./part.so")
    run = bench.leader("--slide-images", "./a.out").verified()
    names = [f"[low bytes] {bench.work / name}" for name in ("a.out", "part.so")]
    assert run.report["not_diversified"] == names
    assert run.stderr.count("asks to be aligned") == 2


def test_sliding_images_needs_diversity(bench: Bench) -> None:
    run = bench.leader("--slide-images", "--diversity=none", "true").ends(FAILED)
    assert "--slide-images needs" in run.stderr


def test_exec_by_a_parallel_thread_loses_no_held_byte(bench: Bench) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        bench.leader("--threads=wall-of-clocks", PROBES / "exec_with_client", port).verified()
        with listener.accept()[0] as client:
            assert client.makefile().read() == 11 * "held " + "done\n"


def test_full_pipe_for_the_log_does_not_stop_the_run(bench: Bench) -> None:
    pipe = bench.work / "log"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDWR), "r+b", buffering=0) as log:
        size = log.write(bytes(fcntl.fcntl(log, fcntl.F_GETPIPE_SZ)))
        script = f"{PROBES}/call_site.no-pie libc 1 && touch went-on && read line"
        run = bench.leader("sh", "-c", script, via=("sh", "-c", 'exec "$@" 2>log', "sh"))
        run.until("the program to go on", (bench.work / "went-on").exists)
        log.read(size)
        assert b"cannot be moved" in log.read(size)
        run.feed("\n")
        run.verified()


def test_last_message_waits_for_a_full_pipe(bench: Bench) -> None:
    pipe = bench.work / "log"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDWR), "r+b", buffering=0) as log:
        size = log.write(bytes(fcntl.fcntl(log, fcntl.F_GETPIPE_SZ)))
        command = ("grep", "-m1", "libc", "/proc/self/maps")
        run = bench.leader(*command, via=("sh", "-c", 'exec "$@" 2>log', "sh"))

        def has_reported() -> bool:
            with contextlib.suppress(FileNotFoundError, ValueError):
                return "ended" in run.report
            return False

        run.until("the report", has_reported)
        log.read(size)
        run.ends(DIVERGED)
        assert b"divergence" in log.read(size)
