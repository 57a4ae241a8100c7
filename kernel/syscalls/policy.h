// Which calls may run before followers agree. The monitor, the agent and the seccomp filter all
// decide by these functions. Freestanding.

#ifndef MVX_KERNEL_SYSCALLS_POLICY_H_
#define MVX_KERNEL_SYSCALLS_POLICY_H_

#include <cstddef>

#include "kernel/syscalls/row.h"

namespace mvx {

constexpr bool IsRelaxed(const Syscall& row, Level policy, bool on_socket) {
  return policy != Level::kLockstep && (on_socket ? row.socket_level : row.level) <= policy;
}

// Whether the agent ever handles the call under `policy`.
constexpr bool SuitsAgent(const Syscall& row, Level policy) {
  return row.handling == Handling::kLeader && !row.monitor_only && !row.changes_mode() &&
         (IsRelaxed(row, policy, false) || IsRelaxed(row, policy, true));
}

// Whether the agent may take it as a local call: see agents/abi/local.h.
constexpr bool IsLocal(const Syscall& row, Level policy) {
  return row.is_local && IsRelaxed(row, policy, false);
}

// Under held outputs the filter lets a sending call through only if it has an offset. The kernel
// refuses that on every socket, pipe and terminal.
constexpr bool PassesUnderHeld(const Syscall& row) {
  return !row.sends || (row.has(kWritesFiles) && row.offset_arg != kNoArg);
}

// The argument whose upper half the kernel ignores, and which so can carry the run's secret.
constexpr size_t SecretArg(const Syscall& row) {
  for (size_t i = 0; i < kMaxArgs && row.arg_count == kMaxArgs; ++i) {
    if (row.args[i].is_32_bits()) return i;
  }
  return kMaxArgs - 1;
}

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_POLICY_H_
