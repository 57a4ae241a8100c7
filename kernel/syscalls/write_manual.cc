// Rewrites docs/syscalls.md in the checkout from which `bazel run` was called.

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

#include "kernel/syscalls/manual.h"

int main() {
  const char* checkout = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  const std::string path = std::string(checkout != nullptr ? checkout : ".") + "/docs/syscalls.md";
  std::ofstream page(path);
  if (!(page << mvx::SyscallManual() << std::flush)) {
    std::cerr << "write_manual: cannot write " << path << "\n";
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
