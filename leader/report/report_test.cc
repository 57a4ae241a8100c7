#include "leader/report/report.h"

#include <filesystem>
#include <fstream>
#include <string>

#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "leader/report/report_file.h"
#include "nlohmann/json.hpp"

namespace mvx {
namespace {

using nlohmann::json;
using testing::HasSubstr;

wire::Divergence Leak() {
  wire::Divergence divergence;
  divergence.set_follower("hostB:7410");
  divergence.set_kind("data");
  divergence.set_syscall("write");
  divergence.set_offset(0);
  divergence.mutable_leader()->set_call("write(1, \"a\", 1)");
  divergence.mutable_variant()->set_call("write(1, \"b\", 1)");
  divergence.mutable_variant()->add_backtrace("leak");
  divergence.mutable_variant()->add_backtrace("main");
  divergence.set_hint("A hint.");
  return divergence;
}

TEST(ReportTest, FollowsTheDocumentedFormat) {
  Report report;
  report.outcome = Outcome::kDiverged;
  report.exit_status = kExitDiverged;
  report.events = 9;
  report.calls = {.agent = 3, .monitor = 2, .lockstep = 1};
  report.followers = {{"hostB:7410", "grpc", FollowerState::kDiverged, 8}};
  report.divergence = Leak();
  EXPECT_EQ(json::parse(ToJson(report)), json::parse(R"json({
    "format_version": 1, "outcome": "diverged", "exit_status": 121, "events": 9,
    "calls": {"agent": 3, "monitor": 2, "lockstep": 1}, "sync_ops": 0,
    "shm_accesses": {"agent": 0, "monitor": 0}, "partial_entries": 0, "not_diversified": [],
    "followers": [
      {"address": "hostB:7410", "transport": "grpc", "state": "diverged", "events_verified": 8}],
    "divergence": {
      "follower": "hostB:7410", "kind": "data", "syscall": "write", "thread": 0, "offset": 0,
      "leader": {"call": "write(1, \"a\", 1)", "backtrace": []},
      "variant": {"call": "write(1, \"b\", 1)", "backtrace": ["leak", "main"]},
      "hint": "A hint.", "recent_events": []}})json"));
}

TEST(ReportTest, StaysJsonWhateverBytesItQuotes) {
  Report report;
  report.error = "cannot run \xff\"";
  EXPECT_THAT(json::parse(ToJson(report))["error"].get<std::string>(), HasSubstr("cannot run"));
}

TEST(ReportTest, DescribesBothSidesWithoutControlCharacters) {
  wire::Divergence divergence = Leak();
  divergence.set_hint("\x1b[2J");
  EXPECT_EQ(Describe(divergence),
            "divergence: follower hostB:7410 disagrees at write (data, from byte 0).\n"
            "  leader:   write(1, \"a\", 1)\n"
            "  follower: write(1, \"b\", 1)\n"
            "    in:     leak < main\n"
            "\\x1b[2J");
}

TEST(ReportFileTest, ReplacesAnOldReportAtOnceAndKeepsItPrivate) {
  namespace fs = std::filesystem;
  const std::string path = testing::TempDir() + "/report.json";
  std::ofstream(path) << std::string(5000, 'x');
  const ReportFile file = ReportFile::Create(path).value();
  EXPECT_EQ(json::parse(ReadFile(path).value())["outcome"], "failed");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  Report report;
  report.outcome = Outcome::kExited;
  ASSERT_TRUE(file.Write(report).ok());
  EXPECT_EQ(ReadFile(path).value(), ToJson(report));
}

TEST(ReportFileTest, RefusesAPathThatCannotBeWritten) {
  EXPECT_THAT(std::string(ReportFile::Create("/no/such/folder/r").status().message()),
              HasSubstr("/no/such/folder/r"));
}

}  // namespace
}  // namespace mvx
