"""Makes the system's libraries available as cc_library targets."""

_LIBRARY = """\
cc_library(
    name = "{name}",
    defines = {defines},
    includes = {includes},
    hdrs = glob({headers}, allow_empty = True),
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _query(ctx, option, modules):
    result = ctx.execute(["pkg-config", option] + modules)
    if result.return_code != 0:
        fail("pkg-config cannot find {}: {}\nRun ./bazelw once; it installs what is missing.".format(
            ", ".join(modules),
            result.stderr,
        ))
    return [word for word in result.stdout.strip().split(" ") if word]

def _without_repeats(linkopts):
    # gRPC's list names some libraries a dozen times. The last mention is the one that matters.
    return [
        option
        for index, option in enumerate(linkopts)
        if not option.startswith("-l") or option not in linkopts[index + 1:]
    ]

def pkg_config_library(ctx, name, modules):
    """Returns the text of a cc_library that stands for some pkg-config modules.

    Args:
      ctx: the context of the repository rule that will hold the library.
      name: the library's name.
      modules: the names of the pkg-config modules.

    Returns:
      The text, for a BUILD file.
    """
    cflags = _query(ctx, "--cflags", modules)

    # Bazel refuses headers outside the compiler's own folders, unless a repository holds them.
    includes = []
    for folder in [flag[2:] for flag in cflags if flag.startswith("-I")]:
        includes.append("{}_include{}".format(name, len(includes)))
        ctx.symlink(folder, includes[-1])

    return _LIBRARY.format(
        name = name,
        defines = [flag[2:] for flag in cflags if flag.startswith("-D")],
        includes = includes,
        headers = [folder + "/**" for folder in includes],
        linkopts = _without_repeats(_query(ctx, "--libs", modules)),
    )

def _pkg_config_repository(ctx):
    ctx.file("BUILD.bazel", "\n".join([
        pkg_config_library(ctx, name, modules)
        for name, modules in ctx.attr.libraries.items()
    ]))

pkg_config_repository = repository_rule(
    implementation = _pkg_config_repository,
    attrs = {
        "libraries": attr.string_list_dict(doc = "Each target's name, with its pkg-config modules."),
    },
    configure = True,
    environ = ["PKG_CONFIG_PATH"],
)
