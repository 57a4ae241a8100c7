import os
import subprocess

import pytest


def install(caller, *arguments):
    return subprocess.run(
        ["tools/install.sh", "--program=/bin/true", "--header=/usr/include/elf.h", *arguments],
        env={**os.environ, "BUILD_WORKING_DIRECTORY": str(caller), "HOME": str(caller)},
        umask=0o077,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("arguments", [["--prefix", "a b"], ["--prefix=a b"], ["--prefix=~/a b"]])
def test_installs_for_everyone_relative_to_the_caller(tmp_path, arguments):
    assert install(tmp_path, *arguments).returncode == 0
    for path in ("a b", "a b/bin", "a b/bin/true"):
        assert (tmp_path / path).lstat().st_mode & 0o777 == 0o755
    assert (tmp_path / "a b/include/elf.h").lstat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("arguments", [["--prefix"], ["--prefix="], ["--prefx", "x"]])
def test_refuses_bad_arguments(tmp_path, arguments):
    result = install(tmp_path, *arguments)
    assert result.returncode == 2
    assert "usage:" in result.stderr


def test_names_a_prefix_that_it_cannot_write_to(tmp_path):
    (tmp_path / "file").write_text("")
    result = install(tmp_path, "--prefix", "file")
    assert result.returncode == 1
    assert "Choose another --prefix" in result.stderr
