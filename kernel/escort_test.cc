#include "kernel/escort.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "kernel/call_filter.h"

namespace mvx {
namespace {

class EscortTest : public testing::Test {
 protected:
  void SetUp() override {
    if (child_ == 0) _exit(pause());
    if (own_cores_ == 1 || HasInheritedFilter()) GTEST_SKIP() << "no thread is escorted here";
  }
  void TearDown() override {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

  static cpu_set_t CoresOf(pid_t tid) {
    cpu_set_t cores = {};
    sched_getaffinity(tid, sizeof cores, &cores);
    return cores;
  }
  static int CountCores(pid_t tid) {
    const cpu_set_t cores = CoresOf(tid);
    return CPU_COUNT(&cores);
  }

  Escort escort_;
  const int own_cores_ = CountCores(0);
  const pid_t child_ = fork();
};

TEST_F(EscortTest, ThreadGetsItsCoresBackBeforeTheMonitorSleeps) {
  escort_.Take(child_);
  EXPECT_EQ(CountCores(child_), 1);
  escort_.StepAside([] { return true; });
  EXPECT_EQ(CountCores(0), own_cores_);
  escort_.StepAside([] { return false; });
  EXPECT_EQ(CountCores(child_), own_cores_);
}

TEST_F(EscortTest, ChoiceOfSomebodyElseStays) {
  escort_.Take(child_);
  const cpu_set_t all = CoresOf(0);
  cpu_set_t others = CoresOf(child_);
  CPU_XOR(&others, &others, &all);
  ASSERT_EQ(sched_setaffinity(child_, sizeof others, &others), 0);
  escort_.Release(child_);
  EXPECT_EQ(CountCores(child_), own_cores_ - 1);
}

TEST_F(EscortTest, PausedEscortTakesNobody) {
  escort_.Take(child_);
  const Escort::Pause pause(escort_);
  escort_.Take(child_);
  EXPECT_EQ(CountCores(child_), own_cores_);
}

}  // namespace
}  // namespace mvx
