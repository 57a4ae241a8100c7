"""How long a divergence keeps Redis from its clients under --on-divergence restart."""

import time
from dataclasses import dataclass

from tests.bench import costs
from tests.bench.servers import Start, stop
from tests.harness import Bench, Word, unused_port
from tests.healing.load import ask, redis_command
from tests.recovery.corruption import spoil


@dataclass(frozen=True)
class Restart:
    evidence: bool = False

    def __call__(self, bench: Bench, start: Start, protected: bool) -> costs.Costs:
        if not protected:
            return {}
        port = unused_port()
        flags: list[Word] = ["--evidence", bench.new_folder()] if self.evidence else []
        server = start("--on-divergence=restart", *flags, *redis_command(port))
        server.until_listening(port)
        spoil(port, server)
        began = time.monotonic()
        assert ask(port, "get key") == b""
        assert ask(port, "ping") == b"+PONG\r\n"
        seconds = time.monotonic() - began
        stop(server, protected)
        return {costs.RECOVERY_TIME: seconds * 1000}
