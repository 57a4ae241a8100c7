#include "leader/task/deferred_signals.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

namespace mvx {
namespace {

using testing::ElementsAre;

class SleepingTask : public Task {
 public:
  using Task::Task;

 private:
  void ConfigureSlot(Slot& /*slot*/) override {}
};

pid_t StartSleeper() {
  const pid_t pid = fork();
  if (pid == 0) {
    for (;;) pause();
  }
  return pid;
}

// The thread is a child that only sleeps. The signals are made up, and its handlers never run.
class DeferredSignalsTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(Tracee::Seize(pid_).ok());
    for (const int signal : {SIGUSR1, SIGUSR2, SIGALRM, SIGRTMAX}) actions()[signal].handler = 4096;
    task_.tracee().set_signal_handler([](const siginfo_t& /*info*/) { return 0; });
    task_.tracee().Interrupt();
    OnFiber([this] { task_.tracee().Await(); });
  }
  void TearDown() override {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, __WALL);
  }

  void OnFiber(const std::function<void()>& body) {
    bool done = false;
    const Fiber fiber([&] {
      body();
      done = true;
    });
    for (Fiber::RunReady(); !done; Fiber::RunReady()) {
      int status = 0;
      ASSERT_TRUE(waitpid(pid_, &status, __WALL) == pid_ && WIFSTOPPED(status));
      task_.tracee().Report(status);
    }
  }

  SignalActions& actions() { return *task_.process().actions; }

  int Receive(int signal, int code = SI_USER) {
    siginfo_t info = {};
    info.si_signo = signal;
    info.si_code = code;
    return deferred_.Receive(info);
  }

  std::vector<int> Deliver() {
    std::vector<int> entered;
    OnFiber([&] {
      deferred_.Deliver([&](const siginfo_t& info, uint64_t) { entered.push_back(info.si_signo); });
    });
    return entered;
  }

  const pid_t pid_ = StartSleeper();
  Variant variant_{*Bell::Create()};
  SleepingTask task_{variant_, ThreadId::kFirst, pid_};
  int changes_ = 0;
  DeferredSignals deferred_{task_, [this] { ++changes_; }};
};

TEST_F(DeferredSignalsTest, OnlySignalsWithAHandlerWait) {
  EXPECT_EQ(Receive(SIGTERM), SIGTERM);
  EXPECT_EQ(Receive(SIGTSTP), SIGTSTP);
  EXPECT_EQ(Receive(SIGCHLD), 0);
  EXPECT_FALSE(deferred_.deliverable());
  EXPECT_EQ(changes_, 0);

  EXPECT_EQ(Receive(SIGUSR1), 0);
  EXPECT_TRUE(deferred_.deliverable());
  EXPECT_EQ(changes_, 1);
}

TEST_F(DeferredSignalsTest, TheKernelKeepsOtherHandledSignalsMeanwhile) {
  Receive(SIGUSR1);
  EXPECT_EQ(task_.tracee().SignalMask(), actions().Handled());
  EXPECT_EQ(task_.signals().mask(), 0);
  Deliver();
  EXPECT_EQ(task_.tracee().SignalMask(), 0);
}

TEST_F(DeferredSignalsTest, OnlyRealTimeSignalsQueue) {
  for (const int signal : {SIGUSR2, SIGRTMAX, SIGUSR1, SIGUSR2, SIGRTMAX}) Receive(signal);
  EXPECT_THAT(Deliver(), ElementsAre(SIGUSR2, SIGRTMAX, SIGUSR1, SIGRTMAX));
  EXPECT_FALSE(deferred_.deliverable());
}

TEST_F(DeferredSignalsTest, FollowsLaterMasksAndActions) {
  for (const int signal : {SIGUSR1, SIGUSR2, SIGALRM}) Receive(signal);
  task_.signals().SetMask(SignalBit(SIGUSR1));
  actions()[SIGUSR2].handler = reinterpret_cast<uint64_t>(SIG_IGN);
  EXPECT_THAT(Deliver(), ElementsAre(SIGALRM));
  task_.signals().SetMask(0);
  EXPECT_THAT(Deliver(), ElementsAre(SIGUSR1));
}

TEST_F(DeferredSignalsTest, ATimerPrecedesACallOnlyOnceInARow) {
  Receive(SIGALRM, SI_KERNEL);
  EXPECT_TRUE(deferred_.ComesFirst());
  EXPECT_FALSE(deferred_.ComesFirst());
  Receive(SIGUSR1);
  EXPECT_TRUE(deferred_.ComesFirst());
  EXPECT_TRUE(deferred_.ComesFirst());
}

}  // namespace
}  // namespace mvx
