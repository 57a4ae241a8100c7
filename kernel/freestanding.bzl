"""Compiler options for code that the agent links. It has no libc and uses no vector registers."""

FREESTANDING_COPTS = [
    "-fPIE",
    "-mgeneral-regs-only",
    # Without vector registers the compiler would use `rep` for small structs, which is slow.
    "-mstringop-strategy=unrolled_loop",
    "-fno-stack-protector",
    "-fno-exceptions",
    "-fno-rtti",
    "-U_FORTIFY_SOURCE",
    # The agent is the same code when the monitors are built with a sanitizer.
    "-O2",
    "-fno-sanitize=all",
    "-U_GLIBCXX_ASSERTIONS",
]
