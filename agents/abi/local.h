// A *local* call changes only its own process: plain memory, the signal mask, or nothing. Every
// variant's agent has to do the same, and so they can do it without their monitors. The leader's
// makes the call first, and publishes it if it has worked; all else is left to the monitor.
// Readings of the timestamp counter take the same way. Freestanding.

#ifndef MVX_AGENTS_ABI_LOCAL_H_
#define MVX_AGENTS_ABI_LOCAL_H_

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "kernel/layout.h"
#include "kernel/syscalls/table.h"
#include "proto/record.h"

namespace mvx {

// Whether the arguments of a call with a local row are as simple as agents need them.
constexpr bool IsPlain(const Syscall& row, const Call& call) {
  constexpr uint64_t kMaxSize = uint64_t{1} << 32;
  if (row.memory == MemoryUse::kNone) return call.args[3] == sizeof(uint64_t);
  const uint64_t protection = call.args[2];
  const bool takes_protection = row.memory == MemoryUse::kMap || row.memory == MemoryUse::kProtect;
  if (call.args[1] > kMaxSize || (takes_protection && protection != PROT_NONE &&
                                  (protection | PROT_WRITE) != (PROT_READ | PROT_WRITE))) {
    return false;
  }
  return row.memory == MemoryUse::kMap ? call.args[0] == 0 && !(call.args[3] & MAP_FIXED_NOREPLACE)
                                       : kAllData.Contains(call.args[0]);
}

// A trampoline asks for the timestamp counter as for a call with this number, which no kernel has.
// Its third argument is the address of the trap that the monitor would have handled instead.
inline constexpr uint64_t kReadCounter = 0x6d76'0000'ffff'ffff;
// Added for rdtscp.
inline constexpr uint64_t kWithProcessor = uint64_t{1} << 32;

// One reading. It has no result.
struct CounterRecord {
  RecordHeader header = {.size = sizeof(CounterRecord), .number = kCounterNumber, .arg_count = 2};
  uint64_t trap : 48 = 0;
  // For rdtscp. A larger number is left to the monitor.
  uint64_t processor : 16 = 0;
  uint64_t time = 0;
};
static_assert(sizeof(CounterRecord) == kShortRecord);

inline bool IsCounterRecord(const void* record, size_t size) {
  const CounterRecord usual;
  return size == sizeof usual && Load<uint64_t>(record) == Load<uint64_t>(&usual.header);
}

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_LOCAL_H_
