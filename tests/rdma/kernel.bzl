"""Provides the kernel that the RDMA tests boot."""

def _guest_kernel_repository(ctx):
    fetched = ctx.execute([ctx.path(ctx.attr._fetch)])
    if fetched.return_code != 0:
        fail(fetched.stderr)

    # A copy, so that emptying the download cache breaks nothing.
    copied = ctx.execute(["cp", "-R", fetched.stdout.strip() + "/.", "."])
    if copied.return_code != 0:
        fail(copied.stderr)
    ctx.file("BUILD.bazel", """\
filegroup(
    name = "guest_kernel",
    srcs = ["modules", "vmlinuz"] + glob(["*.ko"]),
    visibility = ["//visibility:public"],
)
""")

guest_kernel_repository = repository_rule(
    implementation = _guest_kernel_repository,
    attrs = {"_fetch": attr.label(default = "//tests/rdma:fetch_kernel")},
)
