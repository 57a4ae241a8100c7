"""What the program's files must be like after a divergence."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Contents = dict[Path, bytes]


def contents_of(folder: Path) -> Contents:
    found = {}
    for path in folder.resolve().rglob("*"):
        # The program may be running.
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                found[path] = path.read_bytes()
    return found


def occurrences(folder: Path, *texts: bytes) -> int:
    return sum(data.count(text) for data in contents_of(folder).values() for text in texts)


@dataclass
class Damage:
    """What a fault has led the program to do."""

    # Values that no follower can have verified, with a name for each.
    unverified: dict[bytes, str] = field(default_factory=dict)
    # The files between the call that diverges and the halt, if they could be seen then.
    before_halt: Contents = field(default_factory=dict)


def check_files(folder: Path, damage: Damage, divergence: Any) -> None:
    files = contents_of(folder)
    for value, what in damage.unverified.items():
        for path, data in files.items():
            assert value not in data, f"{path.name} holds {what}"

    saved = {}
    for account in divergence["files"]:
        path = Path(account["path"])
        assert path not in saved, f"the report names {path.name} twice"
        saved[path] = _check_account(account, folder)
        if path in files and path in damage.before_halt:
            _check_ranges(account, damage.before_halt[path], files[path], saved[path])

    for path, data in damage.before_halt.items():
        for value, what in damage.unverified.items():
            if value in data:
                assert path in saved, f"the report does not name {path.name}"
                assert value in saved[path], f"{what} was removed, but not saved"


def _check_account(account: Any, folder: Path) -> bytes:
    """Returns the saved bytes."""
    name = Path(account["path"]).name
    assert "problem" not in account, f"{name}: {account['problem']}"
    assert account["undone"] and account["writes"] > 0, f"nothing was undone in {name}"
    copy = Path(account["saved"]).resolve()
    assert not copy.is_relative_to(folder.resolve()), "removed bytes are in the program's folder"
    assert copy.parent.stat().st_mode & 0o077 == 0, "other users can read the removed bytes"
    saved = copy.read_bytes()
    size = sum(part["size"] for part in account["removed"])
    assert len(saved) == size, f"{size} bytes were removed from {name}, and {len(saved)} saved"
    return saved


def _check_ranges(account: Any, before: bytes, after: bytes, saved: bytes) -> None:
    """With the saved bytes put back, the file is as it was, apart from later writes."""
    name = Path(account["path"]).name
    rebuilt, expected = bytearray(after), bytearray(before)
    for part in account["removed"]:
        start, size = part["offset"], part["size"]
        assert start <= len(rebuilt), f"{name} has lost more than the report says"
        piece, saved = saved[:size], saved[size:]
        rebuilt[start : start + size] = piece
        # A later write may have overwritten the same place.
        if start + size <= len(after):
            expected[start : start + size] = piece
    assert rebuilt.startswith(expected), f"{name} has changed otherwise than the report says"
