#include "monitor/shm/buffers.h"

#include <algorithm>

namespace mvx {

size_t SegmentCallMemory::TransferUnseen(Access whole, size_t size, bool only_tries) {
  return Transfer(whole, size, [&](Access& part, const Stretch& stretch) {
    if (!stretch.shared) return Make(part, stretch);
    if (!stretch.Allows(Writes(part.kind))) return false;
    part.done = part.size;
    if (!only_tries) MakeUnseen(part, stretch);
    return !part.faulted;
  });
}

size_t SegmentCallMemory::Read(Phase phase, uint64_t address, void* to, size_t size) {
  auto* bytes = static_cast<uint8_t*>(to);
  if (phase == kPlanning) return Read(AccessOrigin::kCall, address, {bytes, size});
  // The last byte of a buffer may lie beyond the end of the file, and the call never get that far.
  return TransferUnseen({.kind = AccessKind::kRead, .address = address, .taken = bytes}, size,
                        phase == kPreparing && size == 1);
}

bool SegmentCallMemory::Write(Phase phase, uint64_t address, const void* from, size_t size) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  return TransferUnseen({.kind = AccessKind::kWrite, .address = address, .given = bytes}, size,
                        phase != kFinishing) == size;
}

}  // namespace mvx
