#include "base/log.h"

#include <gtest/gtest.h>
#include <unistd.h>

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

TEST(Log, WritesOneJsonObjectWhateverBytesItQuotes) {
  InitLog("name", false, LogFormat::kJson);
  testing::internal::CaptureStderr();
  LogError("\"a\"\n\xff", {{"event", "\x1b"}, {"empty", ""}});
  const std::string line = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(line.starts_with(R"({"time":")")) << line;
  EXPECT_EQ(line.substr(line.find(',')), R"(,"level":"error","program":"name","pid":)" +
                                             std::to_string(getpid()) +
                                             R"(,"event":"\\x1b","message":"\"a\"\n\\xff"})"
                                             "\n");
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
