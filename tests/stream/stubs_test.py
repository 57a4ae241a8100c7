"""Generated gRPC stubs serve a real leader, and call a real follower."""

from tests.harness import GUESTS, PROBES, RUNFILES, Bench, Job, Word


def run_through_stubs(bench: Bench, *command: Word) -> tuple[Job, Job]:
    """Starts a leader whose only way to its follower is the relay. Returns leader and relay."""
    ours, theirs = bench.credentials("leader"), bench.credentials("127.0.0.1")
    relay = bench.start(
        RUNFILES / "tests/stream/stub_relay", bench.follower().address, ours, theirs
    )
    relay.until_printed("\n")
    flags = ("--followers", f"127.0.0.1:{relay.stdout.strip()}", "--credentials", ours)
    return bench.leader(*flags, "--transport", "grpc", *command), relay


def passed_on(relay: Job) -> set[str]:
    relay.until_printed("status 0\n")
    return set(relay.stdout.splitlines())


def test_run_is_verified_and_ends_with_ok(bench: Bench) -> None:
    leader, relay = run_through_stubs(bench, GUESTS["large_buffers"])
    leader.verified()
    assert passed_on(relay) >= {
        "follower admitted",
        "leader hello",
        "follower welcome",
        "leader batch",
        "follower file_request",
        "leader piece",
        "leader last_piece",
        "follower verdict",
    }


def test_divergence_is_reported(bench: Bench) -> None:
    leader, relay = run_through_stubs(bench, PROBES / "leak", "code", "write")
    assert leader.diverged()["syscall"] == "write"
    assert "secret" not in leader.stdout
    assert "follower mismatch" in passed_on(relay)
