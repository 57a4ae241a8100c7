// What the kernel's return values mean. Freestanding.

#ifndef MVX_KERNEL_SYSCALLS_RESULTS_H_
#define MVX_KERNEL_SYSCALLS_RESULTS_H_

#include <cerrno>
#include <cstdint>

namespace mvx {

// The kernel's own codes for an interrupted call. Only a tracer sees them.
inline constexpr int64_t kRestartIfAsked = -512;  // Under SA_RESTART, or if no handler runs.
inline constexpr int64_t kRestartAlways = -513;
inline constexpr int64_t kRestartIfUnhandled = -514;
inline constexpr int64_t kRestartFromBlock = -516;  // Through restart_syscall, if no handler runs.

constexpr bool IsError(int64_t result) { return result < 0 && result >= -4095; }

constexpr bool IsRestart(int64_t result) {
  return result == kRestartIfAsked || result == kRestartAlways || result == kRestartIfUnhandled ||
         result == kRestartFromBlock;
}

constexpr bool IsInterrupted(int64_t result) { return result == -EINTR || IsRestart(result); }

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_RESULTS_H_
