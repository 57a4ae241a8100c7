#include "kernel/tracee.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fiber/fiber.h"
#include "base/unique_fd.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernel/call_filter.h"
#include "kernel/extended_registers.h"
#include "kernel/launch.h"
#include "kernel/layout.h"
#include "kernel/signals.h"

// The child is a fork of the test, so code and data have the same addresses in both.
extern "C" const char kTestGadget[], kTestSpin[];
asm(R"(
  .pushsection .text
kTestGadget:
  syscall
  ud2
kTestSpin:
  nop
  jmp kTestSpin
  .popsection
)");

namespace mvx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// The child shows a value to the test as the argument of a call.
void Show(int64_t value) { syscall(SYS_getppid, value); }

void CallForever() {
  for (;;) Show(0);
}

// Plays the monitor's event loop for one child, all of whose calls stop.
class TraceeTest : public testing::Test {
 protected:
  void TearDown() override {
    if (pid_ > 0 && !death_) Reap(pid_);
  }

  static void Reap(pid_t pid) {
    kill(pid, SIGKILL);
    for (int status = 0; waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status);) {
      Tracee::LetDie(pid);
    }
  }

  // Starts `program` in a child, and waits for its first stop.
  Stop Launch(const std::function<void()>& program) {
    const std::vector<sock_filter> filter = BuildCallFilter({});
    pid_ = LaunchTraced([&] {
             if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && InstallCallFilter(filter))
               program();
           }).value();
    tracee_.set_tid(pid_);
    tracee_.set_gadget(AddressOf(kTestGadget));
    Stop first = Stop::kExec;
    Drive([&] {
      first = tracee_.Await();
      tracee_.SetSignalMask(0);
    });
    return first;
  }

  // Runs `body` on a fiber, to its end or to the child's death. `on_stop` sees each stop first.
  bool Completes(const std::function<void()>& body,
                 const std::function<void(int)>& on_stop = nullptr) {
    bool done = false;
    const Fiber fiber([&] {
      body();
      done = true;
    });
    for (Fiber::RunReady(); !done; Fiber::RunReady()) {
      int status = 0;
      if (waitpid(pid_, &status, __WALL) != pid_ || !WIFSTOPPED(status)) {
        death_ = status;
        return false;
      }
      if (on_stop) on_stop(status);
      tracee_.Report(status);
    }
    return true;
  }

  void Drive(const std::function<void()>& body) { EXPECT_TRUE(Completes(body)); }

  // Runs the child to its next Show.
  uint64_t Shown() {
    EXPECT_EQ(tracee_.Resume(), Stop::kSyscall);
    EXPECT_EQ(tracee_.call().number, SYS_getppid);
    return tracee_.call().args[0];
  }

  int KilledBy() const { return death_ && WIFSIGNALED(*death_) ? WTERMSIG(*death_) : 0; }

  pid_t pid_ = 0;
  Tracee tracee_{0};
  std::optional<int> death_;
};

TEST_F(TraceeTest, ShowsACallWithAllItsArguments) {
  ASSERT_EQ(Launch([] { syscall(SYS_mmap, 1L, 2L, 3L, 4L, 5L, 6L); }), Stop::kSyscall);
  EXPECT_EQ(tracee_.call().number, SYS_mmap);
  EXPECT_THAT(tracee_.call().args, ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(tracee_.stops(), 1);
}

TEST_F(TraceeTest, ACallRunsOnlyIfTheMonitorMakesIt) {
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_NONBLOCK), 0);
  const UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  Launch([&] {
    Show(syscall(SYS_write, writer.get(), "skipped", 7L));
    Show(syscall(SYS_write, writer.get(), "made", 4L));
  });
  Drive([&] {
    tracee_.regs.rax = 42;
    EXPECT_EQ(Shown(), 42);
    ASSERT_EQ(tracee_.Resume(), Stop::kSyscall);
    tracee_.regs.rax = tracee_.Run(tracee_.call());
    EXPECT_EQ(Shown(), 4);
  });
  std::array<char, 16> written = {};
  EXPECT_EQ(read(reader.get(), written.data(), written.size() - 1), 4);
  EXPECT_STREQ(written.data(), "made");
}

TEST_F(TraceeTest, TheMonitorsCallsLeaveTheProgramsRegistersAlone) {
  Launch([] {
    int64_t number = SYS_getppid;
    asm volatile("syscall; mov %1, %0; syscall"
                 : "+a"(number)
                 : "i"(SYS_getuid), "D"(11L), "S"(22L), "d"(33L)
                 : "rcx", "r11");
  });
  Drive([&] {
    EXPECT_EQ(tracee_.Run({SYS_getpid, {1, 2, 3}}), pid_);
    EXPECT_EQ(tracee_.Run({SYS_close, {INT32_MAX}}), -EBADF);
    ASSERT_EQ(tracee_.Resume(), Stop::kSyscall);
    EXPECT_EQ(tracee_.call().number, SYS_getuid);
    EXPECT_THAT(tracee_.call().args, ElementsAre(11, 22, 33, testing::_, testing::_, testing::_));
  });
}

TEST_F(TraceeTest, TellsThe32BitInterfaceApart) {
  const Stop stop = Launch([] { asm volatile("mov $20, %%eax; int $0x80" : : : "rax"); });
  if (stop == Stop::kSignal) GTEST_SKIP() << "This kernel has no 32-bit interface.";
  EXPECT_EQ(stop, Stop::kForeignSyscall);
  EXPECT_EQ(tracee_.call().number, 20);
}

TEST_F(TraceeTest, ReadsAndWritesObeyTheProtection) {
  static uint64_t word = 1;
  Launch([] {
    Show(0);
    Show(static_cast<int64_t>(word));
  });
  Drive([&] {
    EXPECT_TRUE(tracee_.Write(AddressOf(&word), uint64_t{7}));
    EXPECT_EQ(Shown(), 7);

    const uint64_t readable =
        tracee_.Run({SYS_mmap, {0, 2 * kPageSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS}});
    const uint64_t forbidden = readable + kPageSize;
    ASSERT_EQ(tracee_.Run({SYS_mprotect, {forbidden, kPageSize, PROT_NONE}}), 0);
    EXPECT_FALSE(tracee_.Write(readable, uint64_t{7}));
    EXPECT_EQ(tracee_.Read<uint64_t>(readable), 0);
    EXPECT_EQ(tracee_.Read<uint64_t>(forbidden - 4), std::nullopt);
    std::array<char, 16> bytes;
    EXPECT_EQ(tracee_.Read(forbidden - 4, bytes.data(), bytes.size()), 4);
  });
}

TEST_F(TraceeTest, StepsAndInterrupts) {
  Launch(CallForever);
  Drive([&] {
    tracee_.regs.rip = AddressOf(kTestSpin);
    tracee_.Interrupt();
    EXPECT_EQ(tracee_.Resume(), Stop::kInterrupt);
    tracee_.regs.rip = AddressOf(kTestSpin);
    EXPECT_EQ(tracee_.Step(), Stop::kSignal);
    EXPECT_EQ(tracee_.SignalInfo().si_signo, SIGTRAP);
    EXPECT_EQ(tracee_.regs.rip, AddressOf(kTestSpin) + 1);
    // The thread is at no call now, so this one goes through the gadget.
    EXPECT_EQ(tracee_.Run({SYS_getpid}), pid_);
    EXPECT_EQ(tracee_.regs.rip, AddressOf(kTestSpin) + 1);
  });
}

TEST_F(TraceeTest, ASignalArrivesOnlyIfItIsPassedOn) {
  Launch(CallForever);
  EXPECT_FALSE(Completes([&] {
    kill(pid_, SIGUSR1);
    ASSERT_EQ(tracee_.Resume(), Stop::kSignal);
    EXPECT_EQ(tracee_.SignalInfo().si_signo, SIGUSR1);
    EXPECT_EQ(tracee_.SignalInfo().si_pid, getpid());
    ASSERT_EQ(tracee_.Resume(), Stop::kSyscall);
    kill(pid_, SIGUSR2);
    ASSERT_EQ(tracee_.Resume(), Stop::kSignal);
    tracee_.Resume(SIGUSR2);
  }));
  EXPECT_EQ(KilledBy(), SIGUSR2);
}

TEST_F(TraceeTest, PendingSignalsGoToTheHandlerOnceUnblocked) {
  Launch(CallForever);
  std::vector<int> handled;
  tracee_.set_signal_handler([&](const siginfo_t& info) {
    handled.push_back(info.si_signo);
    return 0;
  });
  Drive([&] {
    const uint64_t both = SignalBit(SIGUSR1) | SignalBit(SIGUSR2);
    tracee_.SetSignalMask(both);
    EXPECT_EQ(tracee_.SignalMask(), both);
    kill(pid_, SIGUSR1);
    tgkill(pid_, pid_, SIGUSR2);
    tracee_.TakeSignals();
    EXPECT_THAT(handled, ElementsAre());
    std::vector<int> pending;
    tracee_.PeekSignals([&](const siginfo_t& info) { pending.push_back(info.si_signo); });
    EXPECT_THAT(pending, ElementsAre(SIGUSR2, SIGUSR1));

    tracee_.SetSignalMask(0);
    tracee_.TakeSignals();
    EXPECT_THAT(handled, ElementsAre(SIGUSR2, SIGUSR1));
  });
}

TEST_F(TraceeTest, AJobStopCanBePutOffAndIsPaidLater) {
  Launch(CallForever);
  bool may_stop = false;
  tracee_.set_stop_guard([&] { return may_stop; });
  tracee_.set_signal_handler([](const siginfo_t&) { return 0; });
  Drive([&] {
    kill(pid_, SIGSTOP);
    ASSERT_EQ(tracee_.Resume(), Stop::kSignal);
    EXPECT_EQ(tracee_.Resume(SIGSTOP), Stop::kInterrupt);
    EXPECT_TRUE(tracee_.owes_stop());
    EXPECT_EQ(tracee_.Resume(), Stop::kSyscall);
  });

  may_stop = true;
  int job_stops = 0;
  const auto continue_job = [&](int status) {
    if (status >> 16 != PTRACE_EVENT_STOP || WSTOPSIG(status) != SIGSTOP) return;
    ++job_stops;
    kill(pid_, SIGCONT);
  };
  EXPECT_TRUE(Completes([&] { tracee_.PayStop(); }, continue_job));
  EXPECT_EQ(job_stops, 1);
  EXPECT_FALSE(tracee_.owes_stop());
}

TEST_F(TraceeTest, AForkStopsOnTheWayAndNamesTheChild) {
  Launch(CallForever);
  Drive([&] {
    // With CLONE_PARENT the new process is the test's to reap.
    ASSERT_EQ(tracee_.Start({SYS_clone, {CLONE_PARENT | SIGCHLD}}), Stop::kSpawn);
    const auto child = static_cast<pid_t>(tracee_.EventMessage());
    ASSERT_GT(child, 0);
    EXPECT_EQ(tracee_.Continue(), Stop::kSyscallExit);
    EXPECT_EQ(tracee_.Result(), child);
    Reap(child);
  });
}

TEST_F(TraceeTest, SetsVectorRegisters) {
  Launch([] {
    int64_t number = SYS_getppid;
    asm volatile("syscall; movq %%xmm0, %%rdi; mov %1, %0; syscall"
                 : "+a"(number)
                 : "i"(SYS_getppid)
                 : "rcx", "rdi", "r11");
  });
  Drive([&] {
    // Places in the XSAVE format.
    constexpr size_t kXmm0 = 160;
    constexpr size_t kPartsInUse = 512;
    constexpr uint64_t kValue = 0x1122334455667788;
    std::string state = tracee_.ExtendedRegisters();
    ASSERT_GT(state.size(), kPartsInUse);
    memcpy(&state[kXmm0], &kValue, sizeof kValue);
    state[kPartsInUse] |= 2;
    tracee_.SetExtendedRegisters(
        MergeRegisters(tracee_.ExtendedRegisters(), SplitRegisters(state)));
    EXPECT_EQ(Shown(), kValue);
  });
}

TEST_F(TraceeTest, AnOperationOnAKilledThreadDoesNotReturn) {
  Launch(CallForever);
  std::weak_ptr<int> local;
  EXPECT_FALSE(Completes([&] {
    const auto on_the_stack = std::make_shared<int>();
    local = on_the_stack;
    kill(pid_, SIGKILL);
    tracee_.Read<uint64_t>(0);
  }));
  EXPECT_EQ(KilledBy(), SIGKILL);
  EXPECT_TRUE(local.expired());
}

TEST_F(TraceeTest, MemoryCanStillBeReadAtTheStopBeforeDeath) {
  static const uint64_t kWord = 5;
  Launch(CallForever);
  Drive([&] { tracee_.StopBeforeDeath(); });
  kill(pid_, SIGKILL);
  int status = 0;
  ASSERT_EQ(waitpid(pid_, &status, __WALL), pid_);
  ASSERT_EQ(status >> 16, PTRACE_EVENT_EXIT);
  uint64_t word = 0;
  EXPECT_EQ(ReadProcessMemory(pid_, AddressOf(&kWord), &word, sizeof word), sizeof word);
  EXPECT_EQ(word, kWord);
  Tracee::LetDie(pid_);
  EXPECT_FALSE(Completes([&] { tracee_.CheckAlive(); }));
  EXPECT_EQ(KilledBy(), SIGKILL);
}

TEST_F(TraceeTest, SaysWhatToDoIfAProcessCannotBeTraced) {
  Launch(CallForever);
  EXPECT_THAT(std::string(Tracee::Seize(pid_).message()), HasSubstr("under a debugger"));
}

}  // namespace
}  // namespace mvx
