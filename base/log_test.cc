#include "base/log.h"

#include <gtest/gtest.h>

namespace mvx {
namespace {

using namespace std::string_view_literals;

std::string LogAtEveryLevel(bool verbose) {
  InitLog("name", verbose);
  testing::internal::CaptureStderr();
  LogInfo("info");
  LogWarning("warning");
  LogError("error");
  return testing::internal::GetCapturedStderr();
}

TEST(Log, PrintsInfoOnlyWhenVerbose) {
  EXPECT_EQ(LogAtEveryLevel(true), "name: info\nname: warning\nname: error\n");
  EXPECT_EQ(LogAtEveryLevel(false), "name: warning\nname: error\n");
}

TEST(Escape, LeavesOnlyPrintableAscii) {
  EXPECT_EQ(Escape("a \"b\"\\\r\n\t\0\x1b\x7f\xff"sv), R"(a \"b\"\\\r\n\t\x00\x1b\x7f\xff)");
}

TEST(Printable, DisarmsTerminalControlsAndIsIdempotent) {
  const std::string once = Printable("\"a\\n\"\n\x1b[2J\r");
  EXPECT_EQ(once, "\"a\\n\"\n\\x1b[2J\\x0d");
  EXPECT_EQ(Printable(once), once);
}

}  // namespace
}  // namespace mvx
