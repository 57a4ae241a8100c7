#include <sys/syscall.h>

#include <cstdint>

#include "agents/abi/local.h"
#include "agents/abi/turn.h"
#include "agents/runtime/agent.h"
#include "kernel/syscalls/table.h"

namespace mvx {

void SharedFutex(std::atomic<uint32_t>& word, int operation, uint32_t value, uint32_t bits) {
  const Call call = {
      SYS_futex,
      {reinterpret_cast<uint64_t>(&word), static_cast<uint64_t>(operation), value, 0, 0, bits}};
  CallFutex(&call);
}

// entry.S calls this for each patched `syscall` site. It ends in a tail call, because each return
// after a system call is slow where the kernel clears the return predictor.
extern "C" bool Dispatch(Slot* slot, const Call* call, const int64_t** result) {
  *result = &slot->handoff.result;
  if (ReadClock(*slot, *call)) return true;
  const Syscall* row = FindRow(*call);
  if (row == nullptr)
    return (call->number & ~kWithProcessor) == kReadCounter && ReadCounter(*slot, *call);
  if (row->handling != Handling::kLeader && !row->is_local) return false;
  return sealed_policy.leads ? Lead(*slot, *row, *call) : Follow(*slot, *row, *call);
}

}  // namespace mvx
