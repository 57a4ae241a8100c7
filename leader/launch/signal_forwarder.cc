#include "leader/launch/signal_forwarder.h"

#include <unistd.h>

#include <optional>
#include <utility>

#include "leader/launch/caller.h"

namespace mvx {

namespace {

// It outlasts a restart.
std::optional<Clock::time_point> told_to_end_at;

// Whether the signal is one with which servers are told to end, or says that the terminal is gone.
bool AsksToEnd(const siginfo_t& info) {
  return info.si_signo == SIGTERM || info.si_signo == SIGINT || info.si_signo == SIGQUIT ||
         (info.si_signo == SIGHUP && info.si_code == SI_KERNEL);
}

}  // namespace

bool SignalForwarder::WasToldToEnd() {
  // That is longer than systemd waits for a service to stop.
  constexpr auto kMemory = std::chrono::minutes(2);
  SignalForwarder().Collect([](pid_t /*sender*/) { return false; });
  return told_to_end_at && Clock::now() - *told_to_end_at < kMemory;
}

void SignalForwarder::Collect(absl::FunctionRef<bool(pid_t)> is_traced) {
  constexpr size_t kMaxWaiting = 4096;
  for (const siginfo_t& info : TakeReceivedSignals()) {
    if (info.si_signo == SIGTSTP || info.si_signo == SIGCONT)
      stop_requested_ = info.si_signo == SIGTSTP;
    if (AsksToEnd(info) && (info.si_code == SI_KERNEL || !is_traced(info.si_pid)))
      told_to_end_at = Clock::now();
    // The terminal signals the whole group, and so does a process of the run that signals its own.
    if (info.si_code == SI_KERNEL ? info.si_signo != SIGHUP || getsid(0) != getpid()
                                  : is_traced(info.si_pid))
      continue;
    if (waiting_.empty()) waiting_since_ = Clock::now();
    if (waiting_.size() < kMaxWaiting) waiting_.push_back(info);
  }
}

std::vector<siginfo_t> SignalForwarder::TakeDue(bool serving, Clock::time_point last_activity) {
  // A program that has made no call for this long has caught up with its input.
  constexpr auto kCaughtUp = std::chrono::milliseconds(10);
  constexpr auto kMaxDelay = std::chrono::milliseconds(50);
  const Clock::time_point now = Clock::now();
  if (serving && now - last_activity < kCaughtUp && now - waiting_since_ < kMaxDelay) return {};
  return std::exchange(waiting_, {});
}

void SignalForwarder::OnJobStop(pid_t pid, int signal) {
  const bool by_terminal = (signal == SIGTTIN || signal == SIGTTOU) && getpgid(pid) == getpgrp();
  if (!std::exchange(stop_requested_, false) && !by_terminal) return;
  // Stop as `signal` has stopped the program, until this process is continued.
  const struct sigaction stop = {};
  struct sigaction before = {};
  sigaction(signal, &stop, &before);
  raise(signal);
  sigaction(signal, &before, nullptr);
}

}  // namespace mvx
