"""Libraries that seed themselves from addresses agree in all variants, and stay random."""

import pytest

from tests.harness import Bench

ORDER = "for name in pairs(_G) do io.write(name, ' ') end"


@pytest.mark.parametrize(
    ("diversity", "command"),
    [
        ("code", ["lua5.4", "-e", ORDER]),
        ("full", ["lua5.4", "-e", ORDER]),
        ("full", ["lua5.4", "-e", "print(math.random(1 << 62))"]),
        ("full", ["openssl", "rand", "-hex", "300"]),
        ("full", ["openssl", "genpkey", "-algorithm", "ed25519"]),
        ("full", ["mktemp", "-u"]),
    ],
)
def test_results_agree_and_vary(bench: Bench, diversity: str, command: list[str]) -> None:
    runs = [bench.leader("--diversity", diversity, *command).verified() for _ in range(3)]
    assert len({run.stdout for run in runs}) > 1
