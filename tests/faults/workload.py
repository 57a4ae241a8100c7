"""The program under test, and a client that remembers which of its writes were acknowledged."""

import random
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from tests.harness import PATIENCE


@dataclass(frozen=True)
class Workload:
    program: tuple[str, ...]
    # Shell commands. The first stores $TOKEN, and succeeds only once that is acknowledged. The
    # second prints all that is stored.
    write: str
    read: str
    # Whether what it acknowledged is still there after it is killed and started again.
    durable: bool = True
    # A shell command that has it write all tokens from its memory to a file.
    copy: str | None = None


REDIS = Workload(
    program=("redis-server", "--bind", "127.0.0.1", "--save", "", "--appendonly", "yes"),
    write='redis-cli -e rpush tokens "$TOKEN"',
    read="redis-cli -e lrange tokens 0 -1",
    # The append-only file gets what a script does, and so the value itself.
    copy="redis-cli -e eval "
    "\"redis.call('set', 'copy', table.concat(redis.call('lrange', 'tokens', 0, -1), ' '))\" 0",
)


class Client:
    def __init__(self, workload: Workload, folder: Path, dice: random.Random) -> None:
        self._workload = workload
        self._folder = folder
        self._dice = dice
        self._stopped = threading.Event()
        self._writer = threading.Thread()
        self.acknowledged: list[bytes] = []
        self.attempts = 0

    def _shell(self, command: str, token: str = "") -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            ["env", f"TOKEN={token}", "sh", "-c", command],
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE,
        )

    def read(self) -> subprocess.CompletedProcess[bytes]:
        return self._shell(self._workload.read)

    def copy(self) -> subprocess.CompletedProcess[bytes]:
        assert self._workload.copy
        return self._shell(self._workload.copy)

    def new_token(self) -> bytes:
        return f"token{self._dice.getrandbits(64):016x}".encode()

    def write(self, token: bytes) -> bool:
        """Returns whether that was acknowledged."""
        self.attempts += 1
        if self._shell(self._workload.write, token.decode()).returncode != 0:
            return False
        self.acknowledged.append(token)
        return True

    def start(self) -> None:
        self._stopped.clear()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)
        self._writer.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._writer.is_alive():
            self._writer.join()

    def _keep_writing(self) -> None:
        while not self._stopped.wait(0.002):
            self.write(self.new_token())
