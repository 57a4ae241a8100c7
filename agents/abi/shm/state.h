// The shared-memory agent's part of a thread's Slot. Freestanding.

#ifndef MVX_AGENTS_ABI_SHM_STATE_H_
#define MVX_AGENTS_ABI_SHM_STATE_H_

#include <atomic>
#include <cstdint>

namespace mvx {

// The alignment keeps this struct's offset in the Slot fixed while the parts before it grow.
struct alignas(512) ShmState {
  // An instruction runs on this copy of its operand.
  uint8_t copy[64];
  // The agent's entries.
  uint64_t access;
  uint64_t bulk;
  // The program's registers, the operand's address and where to resume, while the agent runs.
  uint64_t rcx;
  uint64_t address;
  uint64_t rax;
  uint64_t resume;

  // Leader: the futex that says that the followers have verified the announced write.
  std::atomic<uint32_t> released;
  bool holds_writes;
  bool pointers;
};

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SHM_STATE_H_
