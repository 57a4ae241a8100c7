"""Stand-ins for the rule sets that Bazel would otherwise download.

The project uses native rules only, but Bazel's built-in packages load these.
"""

def _forward(*rules):
    return "".join(["def {0}(**kwargs):\n    native.{0}(**kwargs)\n\n".format(r) for r in rules])

def _ignore(*rules):
    return "".join(["def {}(**kwargs):\n    pass\n\n".format(r) for r in rules])

_RULES_CC = {
    "cc/BUILD": "",
    "cc/defs.bzl": _forward(
        "cc_binary",
        "cc_import",
        "cc_library",
        "cc_proto_library",
        "cc_test",
        "cc_toolchain",
        "cc_toolchain_suite",
    ),
}

_BAZEL_4 = {
    "remote_coverage_tools": {
        "BUILD": "\n".join([
            'filegroup(name = "{}", visibility = ["//visibility:public"])'.format(name)
            for name in ["coverage_report_generator", "lcov_merger"]
        ]),
    },
    "rules_cc": _RULES_CC,
    "rules_java": {
        "java/BUILD": "",
        "java/defs.bzl": _forward(
            "java_binary",
            "java_import",
            "java_library",
            "java_runtime",
            "java_test",
            "java_toolchain",
        ),
    },
}

_LATER_BAZEL = {
    "bazel_skylib": {
        "BUILD": "",
        "bzl_library.bzl": _ignore("bzl_library"),
    },
    "rules_cc": _RULES_CC,
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": _forward("py_binary", "py_library", "py_test") + _ignore("py_runtime_pair"),
    },
}

def _stand_in(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text, executable = False)

_stand_in_repository = repository_rule(
    implementation = _stand_in,
    attrs = {"files": attr.string_dict()},
)

# buildifier: disable=unnamed-macro
def stand_in_rule_sets():
    """Declares the stand-ins that the running version of Bazel needs."""

    # Debian's build of Bazel 4 does not know its version.
    is_bazel_4 = native.bazel_version == "" or native.bazel_version.startswith("4.")
    for name, files in (_BAZEL_4 if is_bazel_4 else _LATER_BAZEL).items():
        _stand_in_repository(name = name, files = files)
