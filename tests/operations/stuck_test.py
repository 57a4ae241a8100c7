"""A run that makes no progress says so, and SIGTERM ends it."""

import signal

from tests.harness import FAILED, PROBES, Bench
from tests.operations.port import Port


def test_loop_that_keeps_a_signal_waiting(bench: Bench) -> None:
    port = Port()
    run = bench.leader(port.flag, PROBES / "starver")
    run.until_printed("ready")
    assert port.value("mvx_stuck") == 0
    run.signal(signal.SIGUSR1)
    run.until("the metric", lambda: port.value("mvx_stuck") == 1)
    status, text = port.get("/healthz")
    assert status == 503 and text.startswith("Stuck: thread")
    run.signal(signal.SIGTERM)
    assert "told to end and could not" in run.ends(FAILED).report["error"]
