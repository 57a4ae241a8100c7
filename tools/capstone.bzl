"""Provides capstone 5: the system's if it has one, or else a build from the pinned source."""

load(":pkg_config.bzl", "pkg_config_library")

def _capstone_repository(ctx):
    if ctx.execute(["pkg-config", "--atleast-version=5", "capstone"]).return_code == 0:
        ctx.file("BUILD.bazel", pkg_config_library(ctx, "capstone", ["capstone"]))
        return

    # Resolved first, because resolving a label can restart this function.
    build_file = ctx.path(ctx.attr._build_file)
    fetched = ctx.execute([ctx.path(ctx.attr._fetch)])
    if fetched.return_code != 0:
        fail(fetched.stderr)
    archive = ctx.path(fetched.stdout.strip())
    ctx.extract(archive, stripPrefix = archive.basename.replace(".tar.gz", "/src"))
    ctx.symlink(build_file, "BUILD.bazel")

capstone_repository = repository_rule(
    implementation = _capstone_repository,
    attrs = {
        "_build_file": attr.label(default = "//third_party:capstone.BUILD"),
        "_fetch": attr.label(default = "//tools:fetch_capstone"),
    },
    configure = True,
    environ = ["PKG_CONFIG_PATH"],
)
