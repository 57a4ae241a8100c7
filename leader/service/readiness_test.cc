#include "leader/service/readiness.h"

#include "gtest/gtest.h"

namespace mvx {
namespace {

using std::chrono::milliseconds;

constexpr Clock::time_point kStart = {};
constexpr Clock::time_point kMuchLater = kStart + std::chrono::hours(1);

TEST(ReadinessTest, OnlyTheProgramsWordCountsInEveryMode) {
  for (const ReadyWhen when :
       {ReadyWhen::kAuto, ReadyWhen::kProgram, ReadyWhen::kForked, ReadyWhen::kStarted}) {
    EXPECT_FALSE(Readiness{}.IsReady(when, kMuchLater));
    EXPECT_TRUE(Readiness{.has_said_so = true}.IsReady(when, kStart));
  }
}

TEST(ReadinessTest, AChosenModeNeverGuesses) {
  Readiness program = {.started = kStart, .listened = kStart};
  EXPECT_TRUE(program.IsReady(ReadyWhen::kStarted, kStart));
  EXPECT_FALSE(program.IsReady(ReadyWhen::kForked, kMuchLater));
  program.has_forked = true;
  EXPECT_TRUE(program.IsReady(ReadyWhen::kForked, kStart));
  EXPECT_FALSE(program.IsReady(ReadyWhen::kProgram, kMuchLater));
}

TEST(ReadinessTest, AutoGuessesFromTimeListeningOrAFork) {
  Readiness program = {.started = kStart};
  EXPECT_FALSE(program.IsReady(ReadyWhen::kAuto, kStart + milliseconds(2999)));
  EXPECT_TRUE(program.IsReady(ReadyWhen::kAuto, kStart + milliseconds(3000)));
  program.listened = kStart + milliseconds(100);
  EXPECT_FALSE(program.IsReady(ReadyWhen::kAuto, kStart + milliseconds(599)));
  EXPECT_TRUE(program.IsReady(ReadyWhen::kAuto, kStart + milliseconds(600)));
  program.has_forked = true;
  EXPECT_TRUE(program.IsReady(ReadyWhen::kAuto, kStart));
}

TEST(ReadinessTest, AutoWaitsForAProgramThatSendsNotices) {
  const Readiness program = {
      .started = kStart, .listened = kStart, .has_forked = true, .sends_notices = true};
  EXPECT_FALSE(program.IsReady(ReadyWhen::kAuto, kMuchLater));
}

}  // namespace
}  // namespace mvx
