"""CPython's regression tests. A case is one test method."""

import re
from collections.abc import Collection, Iterator
from functools import partial

from tests.compat.runner import PASSED, WHOLE, Program, Runner, Verdicts

# All that lean on the kernel come first, and are the slowest.
MODULES = """
subprocess socket signal threading os posix io eintr selectors faulthandler
thread threadsignals threading_local threadedtempfile queue sched fork1 wait3 wait4 popen pipes
select poll epoll fcntl ioctl pty openpty resource time mmap file_eintr
socketserver ssl asyncore asynchat httplib wsgiref urllib2_localnet
file fileio largefile tempfile shutil glob pathlib posixpath stat filecmp fileinput dbm_dumb
pwd grp errno uuid secrets getpass syslog locale ctypes
array base64 binascii bisect bool cmath collections contextlib copy csv enum fractions gzip
heapq hmac math operator re struct textwrap
""".split()
# Long modules are dealt into parts that can run side by side.
PARTS = {"subprocess": 4, "socket": 2, "signal": 4, "io": 2}
QUICK = {"epoll", "fcntl", "fileio", "posix", "stat", "thread"}

PYTHON = ["/usr/bin/python3", "-u", "-m", "test"]
START = re.compile(r"^(\w+) \(([\w.]+\.\1)\)", re.MULTILINE)
# Another thread's traceback can come before the word on its line.
END = re.compile(
    r"(?:^|\.\.\. |\^)(ok$|expected failure$|FAIL$|ERROR$|unexpected success$|skipped )",
    re.MULTILINE,
)
SUMMARY = re.compile(r"^(={70}|-{70}\nRan \d+ test)", re.MULTILINE)


def parse(output: str, unfinished: str) -> Verdicts:
    """The cases in unittest's verbose output. One without an end gets the verdict `unfinished`."""
    verdicts = {}
    starts = list(START.finditer(output))
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        text = output[start.end() : following.start() if following else None]
        ends = set(END.findall(SUMMARY.split(text)[0]))
        if ends & {"FAIL", "ERROR", "unexpected success"}:
            verdict = "failed"
        elif ends & {"ok", "expected failure"}:
            verdict = PASSED
        else:
            verdict = "skipped" if ends else unfinished
        verdicts[start[2]] = verdict
    return verdicts


def _run(module: str, part: int, parts: int, runner: Runner) -> Verdicts:
    def cases() -> list[str]:
        return runner.run([*PYTHON, "--list-cases", module])[0].split()[part::parts]

    def attempt(only: Collection[str] | None) -> tuple[Verdicts, str, bool]:
        """The verdicts, that on the whole, and whether the run came to its end."""
        command = [*runner.prefix, *PYTHON, "--verbose", module]
        if only is not None:
            command.append("--matchfile=/tmp/only")
        output, whole = runner.run(command, {"only": "\n".join(only or [])})
        verdicts = parse(output, "failed" if whole == PASSED else whole)
        return verdicts, whole, "Tests result:" in output

    verdicts, whole, ended = attempt(cases() if parts > 1 else None)
    # A halt costs the case that it ended. The ones after it get a new run.
    while not ended and runner.seconds_left > 0 and (left := set(cases()) - verdicts.keys()):
        more, _, ended = attempt(left)
        if not more.keys() - verdicts.keys():
            break
        verdicts = more | verdicts
    return verdicts | {WHOLE: whole}


def _programs(name: str) -> Iterator[Program]:
    parts = PARTS.get(name, 1)
    for part in range(parts):
        suffix = f".{part + 1}" if parts > 1 else ""
        run = partial(_run, f"test_{name}", part, parts)
        yield Program(f"cpython/test_{name}{suffix}", run, name in QUICK)


PROGRAMS = [program for name in MODULES for program in _programs(name)]
