"""A client that keeps asking a server on a test host, and notes every wrong answer."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.harness import PATIENCE, eventually
from tests.systemd.hosts import Host

MAX_REQUESTS = 20_000


class Question(NamedTuple):
    port: int
    request: bytes
    # A part of the right answer, after which the server closes the connection.
    expected: bytes


def http(path: str, expected: str, port: int = 80) -> Question:
    return Question(port, f"GET {path} HTTP/1.0\r\n\r\n".encode(), expected.encode())


def _exchange(question: Question) -> bytes:
    with socket.create_connection(("127.0.0.1", question.port), PATIENCE) as connection:
        connection.sendall(question.request)
        with connection.makefile("rb") as answer:
            return answer.read()


@dataclass
class Tally:
    answers: int = 0
    errors: list[str] = field(default_factory=list)
    slowest: float = 0

    def await_answers(self) -> None:
        goal = self.answers + 5
        eventually("right answers", lambda: self.answers >= goal)


@contextlib.contextmanager
def probing(host: Host, question: Question) -> Iterator[Tally]:
    """Asks on one new connection after another, from before the block until after it."""
    tally, stop = Tally(), threading.Event()

    def probe() -> None:
        host.enter_network()
        for _ in range(MAX_REQUESTS):
            if stop.wait(0.02):
                return
            start = time.monotonic()
            try:
                answer = _exchange(question)
            except OSError as error:
                answer = type(error).__name__.encode()
            tally.slowest = max(tally.slowest, time.monotonic() - start)
            if question.expected in answer:
                tally.answers += 1
            else:
                tally.errors.append(answer[:40].decode(errors="replace"))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(probe)
        try:
            tally.await_answers()
            yield tally
        finally:
            stop.set()
            print(
                f"port {question.port}: {tally.answers} right, {len(tally.errors)} wrong,", end=""
            )
            print(f" the slowest in {tally.slowest:.2f} s")
        running.result()
