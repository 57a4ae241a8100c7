"""An operator's view of a run that has a control socket."""

import json
from pathlib import Path
from typing import Any

from tests.harness import MVXCTL, Bench, Job, Word


class Control:
    """Give `flag` to the leader."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.folder = bench.new_folder()
        self.path: Path = self.folder / "c"
        self.flag = f"--control={self.path}"

    def command(self, *words: Word) -> Job:
        return self._bench.start(MVXCTL, *words, self.flag)

    def followers(self) -> list[Any]:
        return list(json.loads(self.command("status", "--json").ends().stdout)["followers"])

    def states(self) -> list[str]:
        return [follower["state"] for follower in self.followers()]

    def until_all_check(self, run: Job) -> None:
        run.until("all followers to check", lambda: set(self.states()) == {"checking"})

    def add(self, follower: str) -> None:
        self.command("follower", "add", follower).ends()

    def remove(self, follower: str) -> None:
        self.command("follower", "remove", follower).ends()

    def replace_embedded(self, turn: int) -> None:
        """Replaces the run's only follower with a copy, for the `turn`th time from 0."""
        self.add(f"local-{2 - turn % 2}")
        self.remove(f"local-{1 + turn % 2}")
