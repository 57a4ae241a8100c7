"""Precompiled headers, which halve the time of a build.

.bazelrc puts one in front of most sources. A compiler that cannot use it, as under other options,
reads the plain header instead.
"""

def _command(ctx, toolchain, header, output):
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
    )
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        source_file = header.path,
        output_file = output.path,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
        # As the native rules decide.
        use_pic = ctx.var["COMPILATION_MODE"] != "opt",
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}
    return struct(
        compiler = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
    )

def _precompiled_header(ctx):
    toolchain = ctx.attr._toolchain[cc_common.CcToolchainInfo]
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    ctx.actions.write(header, "".join(["#include <%s>\n" % each for each in ctx.attr.headers]))
    output = ctx.actions.declare_file(header.basename + ".gch")
    command = _command(ctx, toolchain, header, output)
    libraries = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    context = libraries.compilation_context
    ctx.actions.run(
        executable = command.compiler,
        arguments = ["-xc++-header"] + command.arguments +
                    ["-D" + define for define in context.defines.to_list()] +
                    ["-isystem" + folder for folder in context.system_includes.to_list()],
        inputs = depset([header], transitive = [context.headers, toolchain.all_files]),
        outputs = [output],
        mnemonic = "PrecompileHeader",
        progress_message = "Precompiling " + header.short_path,
        use_default_shell_env = True,
    )
    own = cc_common.create_compilation_context(headers = depset([header, output]))
    return cc_common.merge_cc_infos(cc_infos = [CcInfo(compilation_context = own), libraries])

mvx_precompiled_header = rule(
    implementation = _precompiled_header,
    doc = "Stands for `deps`, and adds the header NAME.h, which includes `headers`.",
    attrs = {
        "copts": attr.string_list(doc = "What .bazelrc adds for the sources that get this header."),
        "deps": attr.label_list(providers = [CcInfo]),
        "headers": attr.string_list(),
        "_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
)
