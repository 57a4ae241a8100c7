#include "leader/service/readiness.h"

#include "gtest/gtest.h"

namespace mvx {
namespace {

using std::chrono::milliseconds;

constexpr Clock::time_point kProgramStart = {};
constexpr Clock::time_point kMuchLater = kProgramStart + std::chrono::hours(1);

TEST(ReadinessTest, OnlyTheProgramsWordCountsInEveryMode) {
  for (const ReadyWhen when :
       {ReadyWhen::kAuto, ReadyWhen::kProgram, ReadyWhen::kForked, ReadyWhen::kStarted}) {
    EXPECT_FALSE(Readiness{}.IsReady(when, kMuchLater));
    EXPECT_TRUE(Readiness{.has_said_so = true}.IsReady(when, kProgramStart));
  }
}

TEST(ReadinessTest, AChosenModeNeverGuesses) {
  Readiness program = {.started = kProgramStart, .listened = kProgramStart};
  EXPECT_TRUE(program.IsReady(ReadyWhen::kStarted, kProgramStart));
  EXPECT_FALSE(program.IsReady(ReadyWhen::kForked, kMuchLater));
  program.has_forked = true;
  EXPECT_TRUE(program.IsReady(ReadyWhen::kForked, kProgramStart));
  EXPECT_FALSE(program.IsReady(ReadyWhen::kProgram, kMuchLater));
}

TEST(ReadinessTest, AutoGuessesFromTimeListeningOrAFork) {
  Readiness program = {.started = kProgramStart};
  EXPECT_FALSE(program.IsReady(ReadyWhen::kAuto, kProgramStart + milliseconds(2999)));
  EXPECT_TRUE(program.IsReady(ReadyWhen::kAuto, kProgramStart + milliseconds(3000)));
  program.listened = kProgramStart + milliseconds(100);
  EXPECT_FALSE(program.IsReady(ReadyWhen::kAuto, kProgramStart + milliseconds(599)));
  EXPECT_TRUE(program.IsReady(ReadyWhen::kAuto, kProgramStart + milliseconds(600)));
  program.has_forked = true;
  EXPECT_TRUE(program.IsReady(ReadyWhen::kAuto, kProgramStart));
}

TEST(ReadinessTest, AutoWaitsForAProgramThatSendsNotices) {
  const Readiness program = {.started = kProgramStart,
                             .listened = kProgramStart,
                             .has_forked = true,
                             .sends_notices = true};
  EXPECT_FALSE(program.IsReady(ReadyWhen::kAuto, kMuchLater));
}

}  // namespace
}  // namespace mvx
