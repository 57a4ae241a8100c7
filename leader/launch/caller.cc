#include "leader/launch/caller.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <string>

#include "base/unique_fd.h"
#include "kernel/call_filter.h"
#include "kernel/launch.h"
#include "kernel/signals.h"
#include "monitor/bell.h"

namespace mvx {

namespace {

SignalSettings caller_signals;
rlimit caller_descriptor_limit;

// Handlers run on the monitor's thread, one at a time.
std::array<siginfo_t, 256> received;
std::atomic<size_t> received_count = 0;
std::atomic<size_t> taken_count = 0;
std::atomic<uint64_t> requests_to_end = 0;

void OnSignal(int signal, siginfo_t* info, void* /*context*/) {
  if (signal == SIGTERM || signal == SIGINT) ++requests_to_end;
  if (received_count - taken_count < received.size()) {
    received[received_count % received.size()] = *info;
    ++received_count;
  }
  Bell::RingFromHandler();
}

void CatchSignals() {
  struct sigaction action = {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigfillset(&action.sa_mask);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH,
                           SIGTSTP, SIGCONT, SIGURG, SIGPWR, SIGIO, SIGVTALRM, SIGPROF, SIGABRT}) {
    sigaction(signal, &action, nullptr);
  }
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) sigaction(signal, &action, nullptr);
  for (const int signal : {SIGPIPE, SIGTTIN, SIGTTOU}) std::signal(signal, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

// A reader of the program's output must see its end when the program closes it. Messages need the
// standard error stream, and a restart needs all.
void CloseInherited(const std::vector<int>& descriptors) {
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : descriptors) {
    if (fd > STDERR_FILENO) close(fd);
    if (fd < STDERR_FILENO) dup3(null.get(), fd, O_CLOEXEC);
  }
}

// A service manager addresses inherited sockets and its watchdog to the process that it started.
// That is this one, but they are meant for the program.
class ProgramEnvironment {
 public:
  ProgramEnvironment() {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      char* shown = *entry;
      for (Address& address : addresses_) {
        if (*entry == address.name + std::to_string(address.own_value()))
          shown = address.text.data();
      }
      entries_.push_back(shown);
    }
    entries_.push_back(nullptr);
  }

  // Safe between fork and exec.
  char** ForThisProcess() {
    for (Address& address : addresses_) {
      char* digits =
          address.text.data() + address.name.copy(address.text.data(), address.name.size());
      std::to_chars(digits, &address.text.back(), address.own_value());
    }
    return entries_.data();
  }

 private:
  struct Address {
    std::string name;
    uint64_t (*own_value)();
    std::array<char, 48> text = {};
  };

  static uint64_t OwnPid() { return getpid(); }
  // Since Linux 6.9 it names a process for good.
  static uint64_t OwnPidfdId() {
    const UniqueFd own(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)));
    struct stat status = {};
    return fstat(own.get(), &status) == 0 ? status.st_ino : 0;
  }

  Address addresses_[3] = {
      {"LISTEN_PID=", OwnPid}, {"WATCHDOG_PID=", OwnPid}, {"LISTEN_PIDFDID=", OwnPidfdId}};
  std::vector<char*> entries_;
};

}  // namespace

void RememberCaller() {
  getrlimit(RLIMIT_NOFILE, &caller_descriptor_limit);
  // Raw calls, as libc hides the signals that it uses itself.
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &caller_signals.mask, sizeof caller_signals.mask);
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    SignalAction action;
    syscall(SYS_rt_sigaction, signal, nullptr, &action, sizeof action.mask);
    if (action.handler == reinterpret_cast<uint64_t>(SIG_IGN))
      caller_signals.ignored |= SignalBit(signal);
  }
}

const SignalSettings& CallerSignals() { return caller_signals; }

absl::StatusOr<pid_t> LaunchProgram(const RunOptions& options,
                                    const std::vector<sock_filter>& call_filter) {
  std::vector<const char*> arguments;
  arguments.reserve(options.arguments.size() + 1);
  for (const std::string& argument : options.arguments) arguments.push_back(argument.c_str());
  arguments.push_back(nullptr);
  SignalActions actions = SignalActions::Ignoring(caller_signals.ignored);
  ProgramEnvironment environment;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  CatchSignals();

  absl::StatusOr<pid_t> pid = LaunchTraced([&] {
    for (int signal = 1; signal <= kSignalCount; ++signal) {
      syscall(SYS_rt_sigaction, signal, &actions[signal], nullptr, sizeof(uint64_t));
    }
    setrlimit(RLIMIT_NOFILE, &caller_descriptor_limit);
    close_range(0, ~0U, CLOSE_RANGE_CLOEXEC);
    for (const int fd : options.inherited_descriptors) fcntl(fd, F_SETFD, 0);
    // Under the filter, the first call has to be execve.
    char** const variables = environment.ForThisProcess();
    // Only with privilege may a process that can still gain more install a filter.
    if (TrapTimestampCounter() &&
        (InstallCallFilter(call_filter) ||
         (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && InstallCallFilter(call_filter)))) {
      syscall(SYS_execve, options.path.c_str(), arguments.data(), variables);
    }
  });
  if (pid.ok() && options.link.on_divergence != OnDivergence::kRestart)
    CloseInherited(options.inherited_descriptors);
  RaiseOwnDescriptorLimit();
  return pid;
}

std::vector<siginfo_t> TakeReceivedSignals() {
  std::vector<siginfo_t> signals;
  for (; taken_count != received_count; ++taken_count)
    signals.push_back(received[taken_count % received.size()]);
  return signals;
}

uint64_t RequestsToEnd() { return requests_to_end; }

void ForwardSignal(pid_t pid, const siginfo_t& info) {
  // Only a queued signal may keep its sender and payload.
  if (info.si_code != SI_QUEUE || syscall(SYS_rt_sigqueueinfo, pid, info.si_signo, &info) != 0) {
    kill(pid, info.si_signo);
  }
}

}  // namespace mvx
