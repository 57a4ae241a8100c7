"""Runs clang-tidy with Bazel's flags, on the given files. Call it through tools/lint.

Nearly all of clang-tidy's time goes into the headers of the standard library, abseil, protobuf
and googletest, anew for each file. So the sources of one top-level folder are checked as a single
translation unit, and only those that clash there, by defining the same name, are checked apart.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SOURCE_SUFFIXES = (".c", ".cc")
# Only flags that change what the code means. Many of the others are known to GCC alone.
LANGUAGE_FLAG = re.compile(r"-std=|-ffreestanding|-fno-exceptions|-fno-rtti|-m(arch|sse|avx|cx16)")
FOLDER_FLAG = re.compile(r"(-iquote|-isystem|-I)(.*)")
COMPILE_ERROR = re.compile(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)
DEFINES_MAIN = re.compile(r"^int main\(", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    path: str
    # Sources can share a translation unit only if these are equal.
    language_flags: tuple[str, ...]
    # A translation unit takes the union of these.
    preprocessor_flags: tuple[str, ...]


def bazel(*arguments: str) -> str:
    result = subprocess.run(["./bazelw", *arguments], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


def parse_command(command: list[str], output_base: str) -> Source:
    language = []
    preprocessor = []
    words = iter(command)
    for word in words:
        if LANGUAGE_FLAG.match(word):
            language.append(word)
        elif word.startswith(("-D", "-U")) and '"redacted"' not in word:
            preprocessor.append(word)
        elif match := FOLDER_FLAG.match(word):
            folder = match[2] or next(words)
            if folder.startswith("external/"):
                folder = f"{output_base}/{folder}"
            preprocessor.append(match[1] + folder)
    return Source(command[command.index("-c") + 1], tuple(language), tuple(preprocessor))


def load_sources(patterns: list[str]) -> list[Source]:
    """Builds the generated headers that the targets need, and returns the targets' own sources."""
    rules = f'kind("cc_(library|binary|test) rule", {" + ".join(patterns)})'
    targets = bazel("query", rules).split()
    if not targets:
        return []
    bazel("build", "--output_groups=compilation_prerequisites_INTERNAL_", *targets)
    graph = json.loads(bazel("aquery", "--output=jsonproto", f'mnemonic("CppCompile", {rules})'))
    output_base = bazel("info", "output_base").strip()
    sources = [parse_command(each["arguments"], output_base) for each in graph.get("actions", [])]
    return list(
        {
            source.path: source
            for source in sources
            if source.path.endswith(SOURCE_SUFFIXES) and not source.path.startswith("bazel-out/")
        }.values()
    )


def package_of(file: str) -> str:
    folder = next(each for each in Path(file).parents if (each / "BUILD.bazel").exists())
    return f"//{'/'.join(folder.parts)}:all"


def select(sources: list[Source], files: list[str]) -> list[Source]:
    """The sources among `files`, and for each header there one source that includes it."""
    chosen = [source for source in sources if source.path in files]
    for header in (file for file in files if file.endswith(".h")):
        line = f'#include "{header}"'
        user = next((s for s in chosen + sources if line in Path(s.path).read_text()), None)
        if user is not None and user not in chosen:
            chosen.append(user)
    return chosen


def make_batches(sources: list[Source]) -> list[list[Source]]:
    batches: defaultdict[object, list[Source]] = defaultdict(list)
    for source in sorted(sources, key=lambda each: each.path):
        path = Path(source.path)
        alone = path.suffix == ".c" or DEFINES_MAIN.search(path.read_text())
        batches[path if alone else (path.parts[0], source.language_flags)].append(source)
    # The largest first, so that all cores finish at about the same time.
    return sorted(batches.values(), key=len, reverse=True)


def run_clang_tidy(batch: list[Source]) -> subprocess.CompletedProcess[str]:
    flags = dict.fromkeys(flag for source in batch for flag in source.preprocessor_flags)
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
        unit.writelines(f'#include "{source.path}"  // NOLINT\n' for source in batch)
        unit.flush()
        file = unit.name if len(batch) > 1 else batch[0].path
        command = ["clang-tidy-19", "--quiet", "--config-file=.clang-tidy", file, "--"]
        command += [*batch[0].language_flags, *flags, "-w", "-ferror-limit=0"]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def split(batch: list[Source], errors: str) -> tuple[list[Source], list[Source]]:
    """Divides a batch that does not compile as one unit into two that are more likely to."""
    blamed = {os.path.relpath(path) for path in COMPILE_ERROR.findall(errors)}
    innocent = [source for source in batch if source.path not in blamed]
    if 0 < len(innocent) < len(batch):
        return innocent, [source for source in batch if source.path in blamed]
    return batch[: len(batch) // 2], batch[len(batch) // 2 :]


def check(batch: list[Source]) -> str:
    """Returns the findings, or nothing if there are none."""
    result = run_clang_tidy(batch)
    if result.returncode == 0:
        return ""
    if len(batch) > 1 and (error := COMPILE_ERROR.search(result.stdout)):
        print(f"Checking sources apart, which is slower, because of {error[0]}", file=sys.stderr)
        return "".join(check(part) for part in split(batch, result.stdout))
    return result.stdout or f"clang-tidy failed on {batch[0].path}:\n{result.stderr}"


def main(files: list[str]) -> int:
    sources = select(load_sources(sorted({package_of(file) for file in files})), files)
    clean = True
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(check, make_batches(sources)):
            print(findings, end="", flush=True)
            clean = clean and not findings
    return 0 if clean else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
