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


REDIS = Workload(
    program=("redis-server", "--bind", "127.0.0.1", "--save", "", "--appendonly", "yes"),
    write='redis-cli -e rpush tokens "$TOKEN"',
    read="redis-cli -e lrange tokens 0 -1",
)


class Client:
    def __init__(self, workload: Workload, folder: Path, dice: random.Random) -> None:
        self._workload = workload
        self._folder = folder
        self._dice = dice
        self._stopped = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)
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

    def start(self) -> None:
        self._writer.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._writer.is_alive():
            self._writer.join()

    def _keep_writing(self) -> None:
        while not self._stopped.wait(0.002):
            token = f"token{self._dice.getrandbits(64):016x}"
            self.attempts += 1
            if self._shell(self._workload.write, token).returncode == 0:
                self.acknowledged.append(token.encode())
