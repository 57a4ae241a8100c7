"""One small program for each language runtime, built with the toolchain on PATH."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.compat.runner import PASSED, WHOLE, Program, Runner, Verdicts

SAMPLES = Path(__file__).absolute().parent / "samples"
CASES = ["hello", "threads", "timers", "child", "http"]


@dataclass(frozen=True)
class Runtime:
    source: str
    compiler: list[str]
    command: list[str]

    def run(self, runner: Runner) -> Verdicts:
        tool = (self.compiler or self.command)[0]
        if not shutil.which(tool):
            return {WHOLE: f"{tool} is not installed"}
        with tempfile.TemporaryDirectory(prefix="mvx-compat.") as folder:
            shutil.copyfile(SAMPLES / self.source, Path(folder, self.source))
            if self.compiler and subprocess.call([*self.compiler, self.source], cwd=folder):
                return {WHOLE: f"{tool} failed"}
            files = {path.name: path for path in Path(folder).iterdir()}
            for path in files.values():
                path.chmod(0o755)
            program = [shutil.which(self.command[0]) or self.command[0], *self.command[1:]]
            verdicts = {
                case: runner.run([*runner.prefix, *program, case], files)[1] for case in CASES
            }
        return verdicts | {WHOLE: PASSED if set(verdicts.values()) == {PASSED} else "in cases"}


RUNTIMES = {
    "go": Runtime("sample.go", ["go", "build"], ["/tmp/sample"]),
    "go-pie": Runtime("sample.go", ["go", "build", "-buildmode=pie"], ["/tmp/sample"]),
    "rust": Runtime("sample.rs", ["rustc", "--edition=2021"], ["/tmp/sample"]),
    "node": Runtime("sample.js", [], ["node", "/tmp/sample.js"]),
    "java": Runtime("Sample.java", ["javac"], ["java", "-cp", "/tmp", "Sample"]),
}
PROGRAMS = [Program(f"runtimes/{name}", runtime.run) for name, runtime in RUNTIMES.items()]
