"""Runs outside test suites natively and under mvx, and prints the difference."""

import argparse
import json
import os
import shlex
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from tests.compat import cpython, memccapable, runtimes, stress_ng
from tests.compat.comparison import Comparison, summarize
from tests.compat.jail import JailError
from tests.compat.runner import BINARIES, PASSED, Mvx, Program, Runner, Verdicts
from tests.compat.servers import suite as servers

SUITES = [cpython, stress_ng, memccapable, runtimes, servers]
PROGRAMS = [program for suite in SUITES for program in suite.PROGRAMS]
DEFAULT_PARTS = ["cpython", "stress-ng", "memccapable"]
RUNFILES = Path(__file__).absolute().parents[2]


def _path(text: str) -> Path:
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), text).absolute()


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="compat", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="a suite, or a pattern such as 'stress-ng/sig*'")
    add("--quick", action="store_true", help="only a sample of each suite")
    add("--list", action="store_true", help="name the selected programs and run nothing")
    add("--flags", type=shlex.split, default=[], help="for mvx-leader: --flags=--diversity=full")
    add("--bin", type=_path, metavar="DIR", help="use the mvx that is installed here")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N", help="programs at a time")
    add("--time-limit", type=float, default=600, metavar="SECONDS", help="for each program (600)")
    add("--cache", type=_path, metavar="DIR", help="keep native results here, and reuse them")
    add("--logs", type=_path, metavar="DIR", help="keep outputs, reports and verdicts here")
    add("--require", type=float, default=95, metavar="PERCENT", help="of each suite's cases (95)")
    add("--cost", action="store_true", help="time each server's workload against native")
    options = parser.parse_args(arguments)
    if options.cost:
        # Times compare only if both are from this run, and nothing ran beside them.
        options.jobs, options.cache = 1, None
    offered = [program for program in PROGRAMS if program.quick or not options.quick]
    for part in options.parts:
        if not any(_matches(program, part) for program in offered):
            parser.error(f"nothing is called {part}; --list shows the names")
    parts = options.parts or DEFAULT_PARTS
    options.programs = [each for each in offered if any(_matches(each, part) for part in parts)]
    return options


def _matches(program: Program, part: str) -> bool:
    return program.suite == part or fnmatch(program.name, part)


def _save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _measure(
    options: argparse.Namespace, program: Program, mvx: Mvx | None
) -> tuple[Verdicts, float | None]:
    runner = Runner(mvx, options.time_limit)
    verdicts = program.run(runner)
    if options.logs:
        stem = f"{program.name}.{'mvx' if mvx else 'native'}"
        took = f"{options.time_limit - runner.seconds_left:.1f} s\n"
        _save(options.logs / f"{stem}.txt", "\n".join([*runner.log, took]))
        _save(options.logs / f"{stem}.json", json.dumps(verdicts, indent=1))
    return verdicts, runner.workload_seconds if options.cost else None


def _compare(options: argparse.Namespace, mvx: Mvx, program: Program) -> Comparison:
    cached = options.cache and options.cache / f"{program.name}.json"
    if cached and cached.exists():
        native, native_seconds = json.loads(cached.read_text()), None
    else:
        native, native_seconds = _measure(options, program, None)
        if cached:
            _save(cached, json.dumps(native, indent=1))
    if PASSED not in native.values():
        return Comparison(program, native, {})
    under_mvx, mvx_seconds = _measure(options, program, mvx)
    seconds = (native_seconds, mvx_seconds) if native_seconds and mvx_seconds else None
    return Comparison(program, native, under_mvx, seconds)


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.list:
        print(*(program.name for program in options.programs), sep="\n")
        return 0
    comparisons = []
    with tempfile.TemporaryDirectory(prefix="mvx-compat.") as folder:
        pool = ThreadPoolExecutor(options.jobs)
        try:
            # Copies, since the user who runs them may not be allowed into the build's folder.
            for name in BINARIES:
                source = (options.bin or RUNFILES / name.removeprefix("mvx-")) / name
                Path(shutil.copy(source, folder)).chmod(0o755)
            compare = partial(_compare, options, Mvx(Path(folder), options.flags))
            for comparison in pool.map(compare, options.programs):
                print(*comparison.lines(), sep="\n", flush=True)
                comparisons.append(comparison)
        except (JailError, OSError) as error:
            print(f"compat: {error}", file=sys.stderr)
            return 2
        finally:
            pool.shutdown(cancel_futures=True)
    table, enough = summarize(comparisons, options.require)
    print(f"\n{table}")
    return 0 if enough else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
