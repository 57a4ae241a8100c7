"""Runs the C++ cases in a guest, where one Soft-RoCE device serves both ends."""

from collections.abc import Iterator

import pytest

from tests.rdma.guest import Guest, Image


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Guest]:
    image = Image(tmp_path_factory.mktemp("image"), ["tests/rdma/device_test"])
    with Guest(image, "192.0.2.1") as booting:
        yield booting


@pytest.mark.parametrize(
    "suite", ["Connection", "HostCheck", "Negotiation", "Rdma/ChannelContract"]
)
def test_suite(guest: Guest, suite: str) -> None:
    output = guest.run("device_test", "--gtest_color=no", f"--gtest_filter={suite}.*")
    print(output)
    assert "[       OK ]" in output
