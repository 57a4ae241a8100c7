// A process's signal actions, as the kernel keeps them.

#ifndef MVX_KERNEL_SIGNALS_H_
#define MVX_KERNEL_SIGNALS_H_

#include <array>
#include <csignal>
#include <cstdint>

namespace mvx {

inline constexpr int kSignalCount = 64;

constexpr bool IsSignal(int64_t number) { return number >= 1 && number <= kSignalCount; }
constexpr uint64_t SignalBit(int signal) { return uint64_t{1} << (signal - 1); }

inline constexpr uint64_t kUnblockable = SignalBit(SIGKILL) | SignalBit(SIGSTOP);
// The signals that an instruction can raise.
inline constexpr uint64_t kFaultSignals = SignalBit(SIGSEGV) | SignalBit(SIGBUS) |
                                          SignalBit(SIGILL) | SignalBit(SIGFPE) |
                                          SignalBit(SIGTRAP);

// The signals whose default action dumps core.
inline constexpr uint64_t kCoreSignals = kFaultSignals | SignalBit(SIGQUIT) | SignalBit(SIGABRT) |
                                         SignalBit(SIGSYS) | SignalBit(SIGXCPU) |
                                         SignalBit(SIGXFSZ);

// Whether an instruction raised the signal, as opposed to a sender.
inline bool IsFault(const siginfo_t& info) {
  return (SignalBit(info.si_signo) & kFaultSignals) != 0 && info.si_code > 0;
}

// The si_code of a SIGSYS from a seccomp filter.
inline constexpr int kSeccompCode = 1;

// What the kernel sends in place of a signal whose frame it cannot write.
inline siginfo_t NoRoomForFrame() {
  siginfo_t info = {};
  info.si_signo = SIGSEGV;
  info.si_code = SI_KERNEL;
  return info;
}

constexpr bool IsMaskChange(int how) {
  return how == SIG_BLOCK || how == SIG_UNBLOCK || how == SIG_SETMASK;
}
// The mask after rt_sigprocmask.
constexpr uint64_t ChangedMask(uint64_t mask, int how, uint64_t set) {
  return (how == SIG_BLOCK ? mask | set : how == SIG_UNBLOCK ? mask & ~set : set) & ~kUnblockable;
}

// The argument of rt_sigaction.
struct SignalAction {
  uint64_t handler = 0;
  uint64_t flags = 0;
  uint64_t restorer = 0;
  uint64_t mask = 0;

  bool operator==(const SignalAction&) const = default;
};

enum class Disposition : uint8_t { kIgnore, kStop, kKill, kHandle };

class SignalActions {
 public:
  SignalAction& operator[](int signal) { return actions_[signal - 1]; }

  Disposition Of(int signal) const {
    constexpr uint64_t kIgnored =
        SignalBit(SIGCHLD) | SignalBit(SIGCONT) | SignalBit(SIGURG) | SignalBit(SIGWINCH);
    constexpr uint64_t kStopping =
        SignalBit(SIGSTOP) | SignalBit(SIGTSTP) | SignalBit(SIGTTIN) | SignalBit(SIGTTOU);
    const uint64_t handler = actions_[signal - 1].handler;
    if (handler > kIgnoreHandler) return Disposition::kHandle;
    if (handler == kIgnoreHandler || (SignalBit(signal) & kIgnored)) return Disposition::kIgnore;
    return SignalBit(signal) & kStopping ? Disposition::kStop : Disposition::kKill;
  }

  uint64_t Handled() const {
    uint64_t handled = 0;
    for (int signal = 1; signal <= kSignalCount; ++signal) {
      if (Of(signal) == Disposition::kHandle) handled |= SignalBit(signal);
    }
    return handled;
  }

  // The actions after an exec: `ignored` are so, and all others have their defaults.
  static SignalActions Ignoring(uint64_t ignored) {
    SignalActions actions;
    for (int signal = 1; signal <= kSignalCount; ++signal) {
      if (ignored & SignalBit(signal)) actions[signal].handler = kIgnoreHandler;
    }
    return actions;
  }

  uint64_t Ignored() const {
    uint64_t ignored = 0;
    for (int signal = 1; signal <= kSignalCount; ++signal) {
      if (actions_[signal - 1].handler == kIgnoreHandler) ignored |= SignalBit(signal);
    }
    return ignored;
  }

 private:
  static constexpr uint64_t kIgnoreHandler = 1;

  std::array<SignalAction, kSignalCount> actions_ = {};
};

}  // namespace mvx

#endif  // MVX_KERNEL_SIGNALS_H_
