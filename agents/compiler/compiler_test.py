"""mvx-cc marks what it should, changes nothing else, and stands in for GCC."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).absolute().parent
CC, CXX = HERE / "mvx-cc", HERE / "mvx-c++"
MARK = "\t.byte 0x0f,0x1f,0x80,0x6d,0x76,0x78,0x61\n"
MARK_BYTES = b"\x0f\x1f\x80mvxa"

ACCESSES = r"""
#include <stdatomic.h>
_Atomic int atomic;
_Atomic double real;
atomic_flag flag;
int lock, plain;
volatile int jumpy;
volatile double jumpy_real;
const char text[] = "\n#(insn (mem/v [-1 \t# 1\t[c=";
int load(void) { return atomic + plain + jumpy; }
void store(int value) { atomic_store_explicit(&atomic, value, memory_order_relaxed); }
double load_real(void) { return real + jumpy_real; }
void clear(void) { atomic_flag_clear_explicit(&flag, memory_order_release); }
void release(void) { __sync_lock_release(&lock); }
void locked(void) { ++atomic; atomic = 4; atomic_thread_fence(memory_order_seq_cst); }
void by_hand(void) { __asm__ volatile("# a comment\n\tnop"); }
"""

PROGRAM = r"""
#include <stdatomic.h>
#include <stdio.h>
_Atomic __int128 wide;
_Atomic int small = 40;
int (*_Atomic function)(const char*) = puts;
__attribute__((noinline)) int call(const char* text) {
  return atomic_load_explicit(&function, memory_order_relaxed)(text);
}
int main(void) {
  wide = (__int128)2 << 64 | 7;
  const __int128 seen = wide;
  printf("%d %d ", small + (int)(seen >> 64), (int)seen);
  call("done");
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("accesses.c").write_text(ACCESSES)
    Path("program.c").write_text(PROGRAM)


def run(*command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def output(*command: str | Path) -> str:
    result = run(*command)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def marked(assembly: str) -> list[str]:
    return [rest.partition("\n")[0] for rest in assembly.split(MARK)[1:]]


def marked_variables(*flags: str) -> list[str]:
    lines = marked(output(CC, *flags, "-S", "accesses.c", "-o", "-"))
    assert not any(line.startswith("\tv") for line in lines)
    return sorted(re.findall(r"(\w+)[(\[]%?rip", "\n".join(lines)))


@pytest.mark.parametrize(
    "flags", ["-Og", "-O1", "-O3 -g", "-Os -fverbose-asm", "-O2 -mavx2 -masm=intel", "-O2 -flto"]
)
def test_marks_every_atomic_move_and_nothing_else(flags: str) -> None:
    atomics = ["atomic", "atomic", "flag", "lock", "real"]
    assert marked_variables(*flags.split()) == atomics
    guarded = ("-fstack-protector-all", "-fstack-clash-protection", "-fmvx-volatile")
    assert marked_variables(*flags.split(), *guarded) == sorted([*atomics, "jumpy", "jumpy_real"])


def test_marks_unoptimised_code() -> None:
    assert len(marked(output(CC, "-S", "accesses.c", "-o", "-"))) == 5


@pytest.mark.parametrize("flags", ["-O0", "-O2 -g -fPIC -fstack-protector-all"])
def test_the_rest_is_gccs_own_code(flags: str) -> None:
    command = (*flags.split(), "-S", "accesses.c", "-o", "-")
    assert output(CC, *command).replace(MARK, "") == output("gcc", *command)


@pytest.mark.parametrize(
    "flags",
    ["-O0", "-O2 -pipe", "-O2 -static", "-O2 -flto", "-O2 -fno-plt -masm=intel", "-O2 -save-temps"],
)
def test_the_program_runs_natively_without_any_library(flags: str) -> None:
    output(CC, *flags.split(), "program.c")
    assert output("./a.out") == "42 7 done\n"
    assert Path("a.out").read_bytes().count(MARK_BYTES) == 2


def test_objects_keep_their_marks_whoever_links_them() -> None:
    Path("flags").write_text("-O2 -flto -fPIC -c accesses.c program.c")
    output(CC, "@flags")
    output("gcc", "-flto", "-shared", "accesses.o", "program.o", "-o", "both.so")
    assert Path("both.so").read_bytes().count(MARK_BYTES) == 7


def test_marks_the_guard_of_a_local_static() -> None:
    Path("guard.cc").write_text("int Make(); int Get() { static int made = Make(); return made; }")
    [guard] = marked(output(CXX, "-O2", "-S", "guard.cc", "-o", "-"))
    assert "_ZGV" in guard


def test_warns_of_an_access_that_cannot_be_ordered() -> None:
    Path("long.c").write_text("volatile long double x;\nvoid set(void) { x = 1; }")
    result = run(CC, "-fmvx-volatile", "-O2", "-c", "long.c")
    assert result.returncode == 0
    assert "long.c:2: fstpt" in result.stderr and "mvx_sync_begin" in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--version",
        "-dumpmachine",
        "-print-search-dirs",
        "-E program.c",
        "-M program.c",
        "-MD -MF /dev/stdout -c program.c",
        "-fsyntax-only program.c",
        "-c missing.c",
        "-c -Dmain=1 program.c",
        "-c program.c -o",
        "",
    ],
)
def test_answers_as_gcc_does(flags: str) -> None:
    ours, theirs = run(CC, *flags.split()), run("gcc", *flags.split())
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        theirs.returncode,
        theirs.stdout,
        theirs.stderr,
    )


def test_build_systems_see_the_linker_itself() -> None:
    output(CC, "-c", "program.c")
    assert re.search(r"^ \S*/collect2 ", run(CC, "-v", "program.o").stderr, re.MULTILINE)


def test_an_installed_copy_finds_the_header() -> None:
    for source, place in ((CC, "a b/bin"), (HERE.parent / "include/mvx.h", "a b/include")):
        os.makedirs(place)
        shutil.copy(source, place)
    Path("user.c").write_text("#include <mvx.h>\nint main(void) { mvx_sync_end(); return 0; }")
    output("a b/bin/mvx-cc", "-std=c99", "-Wall", "-pedantic", "user.c")


@pytest.mark.parametrize(("compiler", "status"), [("no-gcc", 127), ("clang", 125), (CC, 125)])
def test_names_a_compiler_that_it_cannot_use(compiler: str | Path, status: int) -> None:
    result = run(CC, "-c", "program.c", MVX_CC=str(compiler))
    assert result.returncode == status
    assert str(compiler) in result.stderr and "MVX_CC" in result.stderr
