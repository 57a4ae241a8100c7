"""libmemcached's protocol checks, from a native client against memcached with four threads."""

import re

from tests.compat.runner import PASSED, WHOLE, Program, Runner, Verdicts

SESSION = """
"$@" &
until ss -Hltn | grep -q :11211; do kill -0 $! || exit; sleep 0.05; done
memccapable -h 127.0.0.1 -p 11211 -t 30
checks=$?
kill $! && wait $! && exit $checks
"""
CHECK = re.compile(r"^((?:ascii|binary) .*?) +\[(pass|FAIL)\]", re.MULTILINE)


def _run(runner: Runner) -> Verdicts:
    server = [*runner.prefix, "memcached", "--listen=127.0.0.1", "--threads=4"]
    output, whole = runner.run(["sh", "-c", SESSION, "sh", *server])
    checks = {name: PASSED if word == "pass" else "failed" for name, word in CHECK.findall(output)}
    return checks | {WHOLE: whole}


PROGRAMS = [Program("memccapable/memcached", _run, quick=True)]
