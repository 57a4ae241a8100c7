#include "leader/report/report.h"

#include <filesystem>
#include <fstream>
#include <string>

#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "leader/report/ledger.h"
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
  wire::UnverifiedFile& file = *divergence.add_files();
  file.set_path("/srv/log");
  file.set_writes(2);
  file.set_undone(true);
  file.set_saved("/tmp/x/1-log");
  file.add_removed()->set_offset(10);
  file.mutable_removed(0)->set_size(5);
  return divergence;
}

TEST(ReportTest, FollowsTheDocumentedFormat) {
  Report report;
  report.set_outcome(Report::DIVERGED);
  report.set_exit_status(kExitDiverged);
  report.set_events(9);
  RunLedger ledger;
  ledger.CountAgentCalls(3);
  ledger.CountMonitorCall();
  ledger.CountMonitorCall();
  ledger.CountLockstepCall();
  ledger.Finish(report);
  FollowerReport& follower = *report.add_followers();
  follower.set_address("hostB:7410");
  follower.set_transport("grpc");
  follower.set_state(FollowerReport::DIVERGED);
  follower.set_events_verified(8);
  follower.set_stream_bytes(100);
  *report.mutable_divergence() = Leak();
  EXPECT_EQ(json::parse(ToJson(report)), json::parse(R"json({
    "format_version": 1, "outcome": "diverged", "exit_status": 121, "restarts": 0, "events": 9,
    "calls": {"agent": 3, "monitor": 2, "lockstep": 1}, "sync_ops": 0,
    "shm_accesses": {"agent": 0, "monitor": 0}, "partial_entries": 0, "not_diversified": [],
    "exempt_writes": 0, "stops": [],
    "min_followers": 0,
    "followers": [
      {"address": "hostB:7410", "transport": "grpc", "state": "diverged", "events_verified": 8,
       "resumes": 0, "joins": 0, "failed_joins": 0, "losses": 0, "outvotes": 0}],
    "divergence": {
      "follower": "hostB:7410", "kind": "data", "syscall": "write", "thread": 0, "offset": 0,
      "leader": {"call": "write(1, \"a\", 1)", "backtrace": []},
      "variant": {"call": "write(1, \"b\", 1)", "backtrace": ["leak", "main"]},
      "hint": "A hint.", "recent_events": [], "agreed": [],
      "files": [{"path": "/srv/log", "writes": 2, "undone": true, "saved": "/tmp/x/1-log",
                 "removed": [{"offset": 10, "size": 5}]}]}})json"));
}

TEST(ReportTest, KeepsTheLastLossOfAFollowerThatHasJoinedAgain) {
  Report report;
  report.set_quorum(1);
  FollowerReport& follower = *report.add_followers();
  follower.set_state(FollowerReport::CHECKING);
  follower.set_lost_at_unix_ns(1'500'000'000);
  follower.set_loss_reason("it was outvoted");
  follower.set_joined_at_unix_ns(2'000'000'000);
  const json live = json::parse(ToLiveJson(report, "running"));
  EXPECT_EQ(live["quorum"], 1);
  EXPECT_EQ(live["followers"][0]["lost_at"], "1970-01-01T00:00:01.500Z");
  EXPECT_EQ(live["followers"][0]["reason"], "it was outvoted");
  EXPECT_EQ(live["followers"][0]["joined_at"], "1970-01-01T00:00:02.000Z");
  EXPECT_FALSE(live.contains("outcome") || live.contains("exit_status"));
}

TEST(ReportTest, StaysJsonWhateverBytesItQuotes) {
  const Report report = FailureReport("cannot run \xff\"");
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

TEST(RunLedgerTest, WarnsOnceForEachTopic) {
  RunLedger ledger;
  testing::internal::CaptureStderr();
  ledger.WarnOnce("a", "first");
  ledger.WarnOnce("a", "again");
  ledger.WarnOnce("b", "second");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "mvx: first\nmvx: second\n");
}

TEST(RunLedgerTest, ListsEachUndiversifiedFileOnce) {
  RunLedger ledger;
  for (const char* name : {"b", "a", "b"}) ledger.NoteNotDiversified(name);
  Report report;
  ledger.Finish(report);
  EXPECT_THAT(report.not_diversified(), testing::ElementsAre("b", "a"));
}

TEST(ReportFileTest, ReplacesAnOldReportAtOnceAndKeepsItPrivate) {
  namespace fs = std::filesystem;
  const std::string path = testing::TempDir() + "/report.json";
  std::ofstream(path) << ToJson(FailureReport(std::string(5000, 'x')));
  const ReportFile file = ReportFile::Create(path).value();
  EXPECT_EQ(json::parse(ReadFile(path).value())["outcome"], "failed");
  EXPECT_EQ(json::parse(ReadFile(path).value())["exit_status"], kExitFailed);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  Report report;
  report.set_outcome(Report::EXITED);
  ASSERT_TRUE(file.Write(report).ok());
  EXPECT_EQ(ReadFile(path).value(), ToJson(report));
}

TEST(ReportFileTest, LeavesAFileOfAnotherKindAlone) {
  const std::string path = testing::TempDir() + "/settings.json";
  std::ofstream(path) << R"({"outcome": "won"})";
  EXPECT_THAT(std::string(ReportFile::Create(path).status().message()),
              HasSubstr("is not a report"));
  EXPECT_EQ(ReadFile(path).value(), R"({"outcome": "won"})");
}

TEST(ReportFileTest, RefusesAPathThatCannotBeWritten) {
  EXPECT_THAT(std::string(ReportFile::Create("/no/such/folder/r").status().message()),
              HasSubstr("/no/such/folder/r"));
}

}  // namespace
}  // namespace mvx
