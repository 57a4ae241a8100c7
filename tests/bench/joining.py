"""What it costs a loaded Redis when a follower joins it."""

import time
from dataclasses import dataclass

from tests.bench import costs
from tests.bench.servers import Start, stop
from tests.harness import Bench, unused_port
from tests.healing.load import Load, ask, redis_command
from tests.healing.steering import Control

# What Redis needs for a key with a value of 1 KiB.
KEY_SIZE = 1360


@dataclass(frozen=True)
class Join:
    mebibytes: int

    def __call__(self, bench: Bench, start: Start, protected: bool) -> costs.Costs:
        if not protected:
            return {}
        port, control, joiner = unused_port(), Control(bench), bench.follower()
        server = start(control.flag, *redis_command(port, "--enable-debug-command", "yes"))
        server.until_listening(port)
        ask(port, f"debug populate {(self.mebibytes << 20) // KEY_SIZE} load 1024")
        with Load(port) as load:
            time.sleep(0.5)
            load.longest_wait, began = 0, time.monotonic()
            control.add(joiner.address)
            seconds = time.monotonic() - began
            time.sleep(0.2)
        stop(server, protected)
        return {
            costs.JOIN_TIME: seconds * 1024 / self.mebibytes,
            costs.LONGEST_WAIT: load.longest_wait * 1000,
        }
