"""`mvxctl scan` finds the sites, their lines and the libraries, and runs nothing."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).absolute().parents[2]
MVXCTL, MVX_CC = ROOT / "ops/mvxctl", ROOT / "agents/compiler/mvx-cc"

THREADS = """#include <pthread.h>
void* Work(void*);
int main(void) { pthread_t t; return pthread_create(&t, 0, Work, 0) + pthread_join(t, 0); }
"""
ATOMICS = """long tickets, latest;
void* Work(void* unused) {
  long ticket = __atomic_fetch_add(&tickets, 1, __ATOMIC_RELAXED);
  __atomic_store_n(&latest, ticket, __ATOMIC_RELEASE);
  return unused;
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("threads.c").write_text(THREADS)
    Path("atomics.c").write_text(ATOMICS)


def build(arguments: str, compiler: str | Path = "gcc") -> None:
    subprocess.run([compiler, "-O2", "-g", *arguments.split()], check=True)


def scan(*arguments: str, status: int = 0, **variables: str) -> str:
    run = subprocess.run(
        [MVXCTL, "scan", *arguments], capture_output=True, text=True, env=os.environ | variables
    )
    assert run.returncode == status, run.stderr
    text = run.stdout + run.stderr
    assert text.isascii() and text.replace("\n", "").isprintable()
    return text


@pytest.mark.parametrize("linking", ["-pie", "-no-pie", "-static"])
def test_lists_instructions_with_their_lines(linking: str) -> None:
    build(f"threads.c atomics.c {linking}")
    text = scan("a.out")
    assert re.search(r"0x\w+ +atomic +lock xadd .* in Work at \S*atomics.c:3\n", text)
    assert re.search(r"function .* in pthread_mutex_lock", text)
    assert "Suggested: --threads wall-of-clocks" in text and "mvx-cc" in text


def test_sees_what_mvx_cc_has_marked() -> None:
    build("threads.c atomics.c", MVX_CC)
    text = scan("a.out")
    assert re.search(r"marked +mov .* in Work at \S*atomics.c:4\n", text)
    assert "--threads wall-of-clocks" in text and "mvx-cc" not in text


def test_names_the_line_that_uses_a_standard_atomic() -> None:
    Path("counter.cc").write_text(
        "#include <atomic>\nstd::atomic<int> n;\nint Next() { return ++n; }\nint main() {}"
    )
    build("counter.cc", "g++")
    text = scan("a.out")
    assert re.search(r"lock xadd .* in Next\(\) at \S*counter.cc:3\n", text)
    assert "Suggested: --threads serial" in text and "Nothing here creates threads" in text


def test_an_instruction_that_cannot_be_ordered_calls_for_serial() -> None:
    Path("odd.c").write_text(
        '#include "mvx.h"\nvoid Odd(void) { __asm__(MVX_MARK("a") "fldt (%rdi)"); }'
    )
    build(f"threads.c atomics.c odd.c -I{ROOT}/agents/include")
    text = scan("a.out")
    assert re.search(r"unsupported +fld .* in Odd", text) and "--threads serial" in text


def test_a_stripped_static_program_calls_for_serial() -> None:
    build("threads.c atomics.c -static -s")
    assert "--threads serial\n- The parallel modes find glibc" in scan("--summary", "a.out")


def test_finds_libraries_as_the_loader_does() -> None:
    os.mkdir("lib")
    build("-shared -fPIC atomics.c -o lib/libwork.so")
    build("threads.c -Llib -lwork -Wl,-rpath,$ORIGIN/lib")
    found = re.findall(r"^(\S+): ", scan("--summary", "a.out"), re.MULTILINE)[1:-1]
    loaded = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", "./a.out"], text=True))
    assert sorted(map(os.path.realpath, found)) == sorted(map(os.path.realpath, loaded))

    os.rename("lib", "moved")
    assert "libwork.so: not found" in scan("--summary", "a.out", status=1)
    assert "moved/libwork.so: 1 atomic" in scan("--summary", "a.out", LD_LIBRARY_PATH="moved")


def test_takes_a_command_and_its_plugins() -> None:
    build("-shared -fPIC atomics.c -o plugin.so")
    text = scan("true", "plugin.so", "--summary")
    assert re.match(r"/\S*/true: none\nplugin.so: 1 atomic\n", text)


def test_runs_nothing_and_shows_names_as_text() -> None:
    Path("loader.c").write_text('#include <stdio.h>\nint main(void) { fopen("ran", "w"); }')
    build("loader.c -static -o loader")
    os.rename("atomics.c", "\x1b[2J.c")
    build("loader.c \x1b[2J.c -Wl,-dynamic-linker,./loader -o \x07")
    assert "[2J.c:3" in scan("\x07")
    assert not Path("ran").exists()


def test_refuses_what_is_not_a_whole_program() -> None:
    build("threads.c atomics.c")
    build("-c atomics.c")
    Path("cut").write_bytes(Path("a.out").read_bytes()[:5000])
    Path("empty").touch()
    os.mkfifo("pipe")
    for name, cause in {
        "cut": "truncated",
        "empty": "not an x86-64 program",
        "threads.c": "scan its interpreter",
        "atomics.o": "not an x86-64 program",
        "pipe": "not a regular file",
        "absent": "No such file",
    }.items():
        text = scan(name, status=125)
        assert name in text and cause in text
