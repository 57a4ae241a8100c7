"""Builds the threaded guests, each as bin/NAME."""

def threaded_guest(name, src, copts = [], linkopts = []):
    """A guest as a stock compiler builds it."""
    native.cc_binary(
        name = name,
        testonly = True,
        srcs = [src],
        copts = copts,
        local_defines = ["_GNU_SOURCE"],
        linkopts = ["-pthread"] + linkopts,
        deps = [":workers"],
    )

def marked_guest(name, src, flags = ""):
    """A guest as mvx-cc or mvx-c++ builds it."""
    compiler = "//agents/compiler:" + ("mvx-cc" if src.endswith(".c") else "mvx-c++")
    native.genrule(
        name = name.replace("/", "_"),
        testonly = True,
        # Not in `tools`, for which Bazel would build the compiler a second time.
        srcs = [src, compiler, "workers.h", "//tests/guests:guest.h"],
        outs = [name],
        cmd = "$(location {}) -O2 -g1 -Wall -D_GNU_SOURCE -pthread -I. {} $(location {}) -o $@".format(compiler, flags, src),
        executable = True,
    )
