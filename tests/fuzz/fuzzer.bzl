"""Builds a libFuzzer binary from parts of mvx, with Clang.

Only the sources named are compiled anew, with coverage and the sanitizers. All else is linked as
the ordinary build made it, which keeps this build short.
"""

_CLANG = "clang++-19"
_SANITIZERS = "-fsanitize=fuzzer,address,undefined"
_FLAGS = [
    _SANITIZERS,
    "-std=c++20",
    "-O0",
    "-gline-tables-only",
    "-fPIC",
    "-w",
    "-fno-sanitize-recover=all",
    # Both need every class and function to come from Clang.
    "-fno-sanitize=vptr,function",
    # These make less code, which is most of the time that this build takes.
    "-fno-sanitize=null,alignment",
    "-fsanitize-address-outline-instrumentation",
    "-fsanitize-address-use-after-return=never",
    "-D_GLIBCXX_ASSERTIONS",
]

_PartsInfo = provider("What a program is made of.", fields = ["sources", "libraries"])

def _parts(_target, ctx):
    deps = getattr(ctx.rule.attr, "deps", [])
    return _PartsInfo(
        sources = depset(
            getattr(ctx.rule.files, "srcs", []),
            transitive = [dep[_PartsInfo].sources for dep in deps if _PartsInfo in dep],
        ),
        libraries = [dep[CcInfo] for dep in deps if CcInfo in dep],
    )

_parts_aspect = aspect(implementation = _parts, attr_aspects = ["deps"])

def _run_clang(ctx, arguments, inputs, output):
    ctx.actions.run(
        executable = "/usr/bin/env",
        # The precompiled header holds absolute paths, and each action has its own sandbox.
        arguments = ["PWD=/proc/self/cwd", _CLANG] + arguments + ["-o", output.path],
        inputs = inputs,
        outputs = [output],
        mnemonic = "FuzzerClang",
        progress_message = "Building " + output.short_path,
        use_default_shell_env = True,
    )
    return output

def _compile(ctx, context, sources):
    flags = _FLAGS + ["-D" + define for define in context.defines.to_list()]
    flags += ["-iquote" + folder for folder in context.quote_includes.to_list()]
    flags += ["-I" + folder for folder in context.includes.to_list()]
    flags += ["-isystem" + folder for folder in context.system_includes.to_list()]
    headers = depset(
        [file for file in ctx.files.srcs if file.extension == "h"] + [ctx.file.prelude],
        transitive = [context.headers],
    )
    prelude = _run_clang(
        ctx,
        flags + ["-xc++-header", "-fpch-instantiate-templates", ctx.file.prelude.path] +
        ["-Xclang", "-fno-pch-timestamp"],
        headers,
        ctx.actions.declare_file(ctx.label.name + ".objects/prelude.pch"),
    )
    objects = []
    for source in sources:
        on_fibers = any([source.short_path.startswith(each) for each in ctx.attr.on_fibers])
        objects.append(_run_clang(
            ctx,
            flags + ["-include-pch", prelude.path, "-Xclang", "-fno-validate-pch"] +
            (["-mllvm", "-asan-stack=0"] if on_fibers else []) + ["-c", source.path],
            depset([source, prelude], transitive = [headers]),
            ctx.actions.declare_file("{}.objects/{}.o".format(ctx.label.name, source.short_path)),
        ))
    return objects

def _fuzzer(ctx):
    parts = [program[_PartsInfo] for program in ctx.attr.programs]
    merged = cc_common.merge_cc_infos(
        cc_infos = [library for part in parts for library in part.libraries] +
                   [dep[CcInfo] for dep in ctx.attr.deps],
    )
    known = {file.short_path: file for part in parts for file in part.sources.to_list()}
    for path in ctx.attr.instrumented:
        if path not in known:
            fail(path + " is not a source of the programs")
    sources = [file for file in ctx.files.srcs if file.extension == "cc"]
    sources += [known[path] for path in ctx.attr.instrumented]
    objects = _compile(ctx, merged.compilation_context, sources)

    archives = []
    link_flags = {}
    for linked in merged.linking_context.linker_inputs.to_list():
        archives += [each.pic_static_library or each.static_library for each in linked.libraries]
        link_flags.update({flag: None for flag in linked.user_link_flags})

    # The instrumented objects come first, so the linker has no use for their twins in the archives.
    binary = _run_clang(
        ctx,
        [_SANITIZERS, "-Wl,--as-needed,--start-group"] +
        [file.path for file in objects + archives] + ["-Wl,--end-group"] + link_flags.keys(),
        objects + archives,
        ctx.actions.declare_file(ctx.label.name),
    )
    return DefaultInfo(executable = binary, runfiles = ctx.runfiles(ctx.files.data))

mvx_fuzzer = rule(
    implementation = _fuzzer,
    executable = True,
    attrs = {
        "data": attr.label_list(allow_files = True),
        "deps": attr.label_list(providers = [CcInfo]),
        "instrumented": attr.string_list(doc = "Paths of the programs' sources to instrument."),
        "on_fibers": attr.string_list(
            doc = "Beginnings of paths. ASan cannot follow the stacks on which that code runs.",
        ),
        "prelude": attr.label(allow_single_file = True, doc = "A header to precompile."),
        "programs": attr.label_list(aspects = [_parts_aspect], doc = "Whose libraries to link."),
        "srcs": attr.label_list(allow_files = True),
    },
)
