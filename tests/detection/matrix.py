"""The detection matrix: what matrix_test.py expects, and the table that docs/security.md shows.

`python3 tests/detection/matrix.py` prints the table.
"""

from typing import NamedTuple

POLICIES = ["lockstep", "base", "nonsocket-ro", "nonsocket-rw", "socket-ro", "socket-rw"]


class Row(NamedTuple):
    name: str
    title: str
    native_effect: str
    # The kind of divergence that stops it. Empty if that depends on where a stray jump lands.
    kind: str
    needs_diversity: bool = True
    # What it takes besides the default diversity.
    flags: tuple[str, ...] = ()


ROWS = [
    Row("function_pointer", "Overwritten function pointer", "Runs a backdoor", "signal"),
    Row("return_address", "Overwritten return address", "Runs a backdoor", "signal"),
    *(
        Row(
            f"low_bytes_{size}",
            f"The low {size} bytes of a function pointer, with `--slide-images`",
            "Runs a backdoor",
            "",
            flags=("--slide-images",),
        )
        for size in (2, 3, 4)
    ),
    Row("code_address", "Format string", "Sends a code address", "data"),
    Row("canary", "Over-read on the stack", "Sends the canary", "data"),
    Row("over_read", "Over-read on the heap", "Sends a function pointer", "data"),
    Row("leader_bit", "Bit flipped in the leader", "Sends a wrong reply", "data", False),
    Row("follower_bit", "Bit flipped in a follower", "Sends a wrong reply", "data", False),
]
# Their input comes through external shared memory.
SEGMENT_ROWS = [
    Row("segment_user_id", "Segment: overflow into an encoded user id", "Runs a backdoor", "call"),
    Row("segment_written_data", "Segment: the same, choosing a reply", "Writes a secret", "shm"),
    Row(
        "segment_function_pointer",
        "Segment: function pointer replaced",
        "Runs a backdoor",
        "signal",
    ),
    Row(
        "segment_return_address", "Segment: overwritten return address", "Runs a backdoor", "signal"
    ),
]


def table() -> str:
    lines = [
        f"| Planted bug | Natively | Each of the {len(POLICIES)} policies | `--diversity none` |",
        "|---|---|---|---|",
    ]
    for row in ROWS + SEGMENT_ROWS:
        stopped = f"Stopped (`{row.kind}`)" if row.kind else "Stopped"
        undiversified = "Succeeds" if row.needs_diversity else stopped
        lines.append(f"| {row.title} | {row.native_effect} | {stopped} | {undiversified} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
