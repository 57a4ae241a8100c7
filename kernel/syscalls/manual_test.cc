#include "kernel/syscalls/manual.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

namespace mvx {
namespace {

TEST(Manual, CommittedPageIsCurrent) {
  std::ostringstream committed;
  committed << std::ifstream("docs/syscalls.md").rdbuf();
  EXPECT_EQ(committed.str(), SyscallManual()) << "Run ./bazelw run //kernel/syscalls:write_manual";
}

}  // namespace
}  // namespace mvx
