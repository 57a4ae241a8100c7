"""What a gate stops and what it gives up: the cases of detection_test.py, and the manual's table.

`python3 tests/partial/matrix.py` prints the table.
"""

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    title: str
    # For victim.c. Each may name a function, whose address in the leader is filled in.
    lines: list[str]
    # What it prints if the attack works.
    effect: str
    # The kind of divergence that stops it, if any.
    kind: str | None


CASES = [
    Case(
        "input_outside",
        "The trusted part stores a code address from the input, and the gate calls it",
        ["o{Backdoor}"],
        "backdoor",
        "signal",
    ),
    Case(
        "function_pointer",
        "The gate overwrites a function pointer and calls it",
        ["i{Backdoor}"],
        "backdoor",
        "signal",
    ),
    Case(
        "return_address",
        "The gate overwrites its return address",
        ["j{Backdoor}"],
        "backdoor",
        "signal",
    ),
    Case(
        "planted_target",
        "One gate plants the address of a learned target, and a later one calls it",
        ["s{Wave}", "g", "S"],
        "wave",
        "signal",
    ),
    Case(
        "read_target",
        "The gate waits for the address of a learned target, while others run, and calls it",
        ["t{Wave}"],
        "wave",
        "signal",
    ),
    Case(
        "returned_pointer",
        "The gate returns a function's address from the input, and the trusted part calls it",
        ["r{Backdoor}"],
        "backdoor",
        "data",
    ),
    Case(
        "target_outside",
        "The trusted part stores a learned target from the input, and the gate calls it",
        ["o{Wave}"],
        "wave",
        None,
    ),
    Case(
        "used_outside",
        "The gate overwrites a function pointer that only the trusted part calls",
        ["s{Backdoor}", "a"],
        "backdoor",
        None,
    ),
]


def table() -> str:
    lines = ["| Planted bug | Under `--partial` |", "|---|---|"]
    for case in CASES:
        outcome = f"Stopped (`{case.kind}`)" if case.kind else "**Succeeds**"
        lines.append(f"| {case.title} | {outcome} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
