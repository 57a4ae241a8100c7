"""Builds the small C programs that the tests run."""

_LINK_OPTIONS = {
    "": ["-pie"],
    ".no-pie": ["-no-pie"],
    ".static": ["-static", "-no-pie"],
    # gold cannot link these.
    ".static-pie": ["-static-pie", "-fuse-ld=bfd"],
}

def mvx_guests(name, srcs, all_linkings = [], deps = []):
    """One program for each source, named after it, and a filegroup of them all.

    Args:
      name: the filegroup's name.
      srcs: C files, each with a main.
      all_linkings: those of srcs that are also built as NAME.no-pie, NAME.static and
        NAME.static-pie.
      deps: libraries besides guest.h.
    """
    programs = []
    for src in srcs:
        for suffix in _LINK_OPTIONS if src in all_linkings else [""]:
            programs.append(src[:-len(".c")] + suffix)
            native.cc_binary(
                name = programs[-1],
                testonly = True,
                srcs = [src],
                # As distributions build: canaries are part of the residue on a stack.
                copts = ["-fstack-protector-strong"],
                local_defines = ["_GNU_SOURCE"],
                linkopts = ["-pthread"] + _LINK_OPTIONS[suffix],
                deps = ["//tests/guests:guest"] + deps,
            )
    native.filegroup(
        name = name,
        testonly = True,
        srcs = programs,
        visibility = ["//tests:__subpackages__"],
    )
