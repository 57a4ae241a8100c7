#include "kernel/memory_calls.h"

#include <linux/futex.h>
#include <sys/shm.h>

#include <cerrno>

namespace mvx {

MemoryCall::MemoryCall(const Syscall* row, const Call& made)
    : call(made), use(row != nullptr ? row->memory : MemoryUse::kNone) {
  const auto& args = made.args;
  if (use == MemoryUse::kNone) return;
  address = args[use == MemoryUse::kAttach ? 1 : 0];
  switch (use) {
    case MemoryUse::kMap:
      flags = static_cast<uint32_t>(args[3]);
      source = static_cast<int>(args[4]);
      offset = args[5];
      [[fallthrough]];
    case MemoryUse::kProtect:
      protection = args[2];
      break;
    case MemoryUse::kRemap:
      new_size = args[2];
      flags = static_cast<uint32_t>(args[3]);
      if (flags & MREMAP_FIXED) second_address = args[4];
      break;
    case MemoryUse::kAdvise:
      command = static_cast<int>(args[2]);
      break;
    case MemoryUse::kAttach:
      source = static_cast<int>(args[0]);
      flags = static_cast<uint32_t>(args[2]);
      protection =
          PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0);
      return;
    case MemoryUse::kFutex:
      command = static_cast<int>(args[1]) & FUTEX_CMD_MASK;
      if (command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE || command == FUTEX_WAKE_OP)
        second_address = args[4];
      return;
    case MemoryUse::kBreak:
    case MemoryUse::kDetach:
      return;
    default:
      break;
  }
  size = args[1];
}

MemoryCall MemoryCall::Normalized() const {
  MemoryCall normal = *this;
  // The processor lets the kernel read whatever is writable or executable. The monitor must be able
  // to, or it could not compare what a call takes from there.
  if (use != MemoryUse::kAttach && (protection & (PROT_WRITE | PROT_EXEC)))
    normal.call.args[2] = normal.protection |= PROT_READ;
  // Each host would free such pages at another time.
  if (use == MemoryUse::kAdvise && command == MADV_FREE)
    normal.call.args[2] = normal.command = MADV_DONTNEED;
  // Without MREMAP_FIXED the argument is not compared, yet the kernel may take it as a hint.
  if (use == MemoryUse::kRemap) normal.call.args[4] = second_address;
  return normal;
}

Call MemoryCall::ForPart(Range part, uint64_t place) const {
  Call partial = call;
  partial.args[0] = place;
  partial.args[1] = part.size();
  if (use == MemoryUse::kListsPages) partial.args[2] += (part.start - address) / kPageSize;
  return partial;
}

bool MemoryCall::FailedHalfway(int64_t error) const {
  return error == -ENOMEM && (use == MemoryUse::kProtect || use == MemoryUse::kAdvise);
}

bool MemoryCall::discards() const {
  return use == MemoryUse::kAdvise &&
         (command == MADV_DONTNEED || command == MADV_DONTNEED_LOCKED || command == MADV_FREE);
}

Range MemoryCall::OldPages() const {
  const bool moves = use == MemoryUse::kRemap && !(flags & MREMAP_DONTUNMAP);
  return moves || use == MemoryUse::kUnmap ? pages() : Range();
}

}  // namespace mvx
