#include "agents/compiler/driver.h"

int main(int argc, char** argv) {
  return mvx::CompilerMain({.program = "mvx-cc", .variable = "MVX_CC", .compiler = "gcc"}, argc,
                           argv);
}
