"""Makes one variant of Redis differ from the others."""

import secrets

from tests import proc
from tests.harness import Job
from tests.healing.load import ask


def spoil(port: int, host: Job) -> None:
    """Changes the value of `key` in the variant below `host`, so that `get key` diverges."""
    # The value is put together in the server, so that no buffer holds a copy.
    first, second = secrets.token_hex(8), secrets.token_hex(8)
    assert ask(port, f"set key {first}") == b"+OK\r\n"
    assert ask(port, f"append key {second}") == b":32\r\n"
    pid, address = host.locate((first + second).encode())
    proc.poke(pid, address, b"!")
