// Which sends can wait in the monitor's queue. The leader's agent and monitor both ask.
// Freestanding.

#ifndef MVX_AGENTS_ABI_HELD_H_
#define MVX_AGENTS_ABI_HELD_H_

#include <sys/socket.h>

#include <cstdint>
#include <span>

#include "kernel/marshal/plan.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// The number of bytes that the call asks to send, if all that it does to a connected TCP socket is
// to append them; else -1. Except for sendfile, they are the plan's regions of elements.
inline int64_t HoldableSize(const Syscall& row, const Call& call, std::span<const Region> plan) {
  if (row.payload == Payload::kFile) {
    return static_cast<int64_t>(call.args[3] < kMaxTransfer ? call.args[3] : kMaxTransfer);
  }
  constexpr uint32_t kPlainFlags = MSG_NOSIGNAL | MSG_DONTWAIT | MSG_MORE;
  if (row.payload != Payload::kMemory || (SocketFlagsOf(row, call) & ~kPlainFlags)) return -1;
  int64_t size = 0;
  for (const Region& region : plan) {
    if (region.form == Region::kSocketAddress || region.form == Region::kControl) return -1;
    if (region.form == Region::kElements) size += static_cast<int64_t>(region.size);
  }
  return size;
}

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_HELD_H_
