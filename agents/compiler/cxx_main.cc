#include "agents/compiler/driver.h"

int main(int argc, char** argv) {
  return mvx::CompilerMain({.program = "mvx-c++", .variable = "MVX_CXX", .compiler = "g++"}, argc,
                           argv);
}
