// mvx-cc is GCC with one more step. It runs GCC with itself as the `-wrapper` of every stage, so
// GCC alone interprets the command line, and marks the assembly that the compiler proper writes.

#ifndef MVX_AGENTS_COMPILER_DRIVER_H_
#define MVX_AGENTS_COMPILER_DRIVER_H_

namespace mvx {

struct Language {
  const char* program;
  // Names the compiler to run in place of `compiler`.
  const char* variable;
  const char* compiler;
};

int CompilerMain(const Language& language, int argc, char** argv);

}  // namespace mvx

#endif  // MVX_AGENTS_COMPILER_DRIVER_H_
