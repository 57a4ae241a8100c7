"""Tests in Python, run by Debian's pytest."""

def mvx_pytest(name, srcs, data = [], args = [], tags = [], **kwargs):
    """A test that runs pytest and reports each case to Bazel.

    The test starts at the top of its runfiles, so a binary in `data` is at "PACKAGE/NAME" and a
    module at PACKAGE.MODULE. Under Bazel's sandbox it has a loopback network of its own.

    Args:
      name: the test's name.
      srcs: the files that hold test cases.
      data: all else that they need: binaries, files, conftest.py and modules to import.
      args: more arguments for pytest.
      tags: more tags. "requires-fakeroot" makes the test root within the sandbox.
      **kwargs: passed to the sh_test.
    """
    native.sh_test(
        name = name,
        srcs = ["//tools:run_pytest.sh"],
        args = ["$(rootpath {})".format(src) for src in srcs] + args,
        data = srcs + [item for item in data if item not in srcs],
        tags = tags + ([] if "requires-network" in tags else ["block-network"]),
        **kwargs
    )
