"""Trains programs, and runs them with only their gates protected."""

import re
import signal
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from tests import proc
from tests.harness import NOT_ROOT, PATIENCE, RUNFILES, Bench, Word, unused_port
from tests.web_servers import FILES, configure

PROGRAMS = RUNFILES / "tests/partial"
NGINX_GATES = ("--partial", "ngx_http_parse_request_line,ngx_http_parse_header_line")


def train(bench: Bench, flags: Sequence[Word], *command: Word, text: str = "") -> list[Word]:
    """Returns `flags` with the profile of one run on `text`."""
    profile = bench.new_folder() / "profile"
    run = bench.leader(*flags, "--partial-learn", profile, *command)
    run.feed(text)
    run.verified()
    return [*flags, "--partial-profile", profile]


def train_nginx(bench: Bench) -> list[Word]:
    profile, port = bench.new_folder() / "profile", unused_port()
    command = configure(bench, "nginx", port)
    run = bench.leader(*NGINX_GATES, "--partial-learn", profile, *command, via=NOT_ROOT)
    run.until_listening(port)
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/small", timeout=PATIENCE) as reply:
        assert reply.read() == FILES["small"]
    run.signal(signal.SIGQUIT)
    run.verified()
    return [*NGINX_GATES, "--partial-profile", profile]


def offset_of(bench: Bench, program: Path, symbol: str) -> int:
    found = re.search(rf"^(\w+) \w {symbol}$", bench.run("nm", program), re.MULTILINE)
    assert found, symbol
    return int(found[1], 16)


class Victim:
    """victim.c, natively if `flags` is None, and what an attacker knows of it."""

    PROGRAM = PROGRAMS / "victim"
    TRUSTED_INPUT = "g\nw\nq\n"

    def __init__(self, bench: Bench, flags: Sequence[Word] | None) -> None:
        self._bench = bench
        self._served = 0
        if flags is None:
            self.job = bench.start(self.PROGRAM)
        else:
            self.job = bench.leader(*flags, self.PROGRAM)
        self.job.until_printed("ready\n")
        self.pid = self.job.pid
        if flags is not None:
            [self.pid] = [pid for pid in self.job.variants() if proc.tracer(pid) == self.job.pid]

    def address_of(self, symbol: str) -> int:
        start = min(each.start for each in proc.regions(self.pid) if "/victim" in each.path)
        return start + offset_of(self._bench, self.PROGRAM, symbol)

    def serve(self, line: str) -> None:
        """Sends a line, and waits until the trusted part has finished with it."""
        self._served += 1
        self.job.feed(f"{line}\n")
        self.job.until(line, lambda: self.job.stdout.count("served\n") == self._served)
