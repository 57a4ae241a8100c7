#include <sys/syscall.h>

#include <cstddef>

#include "agents/abi/sync/offsets.h"
#include "agents/abi/turn.h"
#include "agents/runtime/agent.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// entry.S relies on these.
static_assert(offsetof(Slot, entry) == 0 && offsetof(Slot, self) == 8 &&
              offsetof(Slot, stack_top) == 16 && offsetof(Slot, program_stack) == 24 &&
              offsetof(Slot, attention) == 32);
static_assert(offsetof(Slot, sync.cell) == MVX_SYNC_CELL &&
              offsetof(Slot, sync.enter) == MVX_SYNC_ENTER &&
              offsetof(Slot, sync.leave) == MVX_SYNC_LEAVE &&
              offsetof(Slot, sync.access) == MVX_SYNC_ACCESS &&
              offsetof(Slot, sync.wrapper) == MVX_SYNC_WRAPPER &&
              offsetof(Slot, sync.spare) == MVX_SYNC_SPARE &&
              offsetof(Slot, sync.routine) == MVX_SYNC_ROUTINE);

void SharedFutex(std::atomic<uint32_t>& word, int operation, uint32_t value, uint32_t bits) {
  const Call call = {
      SYS_futex,
      {reinterpret_cast<uint64_t>(&word), static_cast<uint64_t>(operation), value, 0, 0, bits}};
  CallFutex(&call);
}

// It ends in a jump: where the kernel clears the return predictor, each return after a call is
// slow.
extern "C" bool Dispatch(Slot* slot, const Call* call, const int64_t** result) {
  *result = &slot->result;
  const Syscall* row = FindRow(*call);
  if (row == nullptr || row->handling != Handling::kLeader) return false;
  return slot->leads ? Lead(*slot, *row, *call) : Follow(*slot, *row, *call);
}

}  // namespace mvx
