// The one decoder of calls about memory.

#ifndef MVX_KERNEL_MEMORY_CALLS_H_
#define MVX_KERNEL_MEMORY_CALLS_H_

#include <sys/mman.h>

#include <cstdint>

#include "kernel/layout.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// A call's arguments by their meaning. Those that the call does not have are zero.
struct MemoryCall {
  explicit MemoryCall(const Call& made) : MemoryCall(FindRow(made), made) {}
  MemoryCall(const Syscall* row, const Call& made);

  // The form in which every variant makes the call.
  MemoryCall Normalized() const;
  // The same call for the pages in `part`, which is a part of bytes() and really lies at `place`.
  Call ForPart(Range part, uint64_t place) const;

  bool changes_mappings() const { return use >= MemoryUse::kMap && use <= MemoryUse::kDetach; }
  // Whether the call may have done a part of its work although it failed with `error`.
  bool FailedHalfway(int64_t error) const;
  // Whether the advice makes private pages forget what was written to them.
  bool discards() const;
  bool punches_hole() const { return use == MemoryUse::kAdvise && command == MADV_REMOVE; }
  // Whether the advice changes what a fork's child gets.
  bool concerns_forks() const {
    return use == MemoryUse::kAdvise && (command == MADV_DONTFORK || command == MADV_WIPEONFORK);
  }
  bool maps_file() const { return use == MemoryUse::kMap && !(flags & MAP_ANONYMOUS); }
  // For kMap.
  bool shared() const { return (flags & MAP_TYPE) != MAP_PRIVATE; }
  bool fixed() const { return flags & (MAP_FIXED | MAP_FIXED_NOREPLACE); }

  Range bytes() const { return Span(address, size); }
  Range pages() const { return Span(address, PageUp(size)); }
  // The pages that kMap or kRemap has mapped, if it returned `result`.
  Range NewPages(uint64_t result) const {
    return Span(result, PageUp(use == MemoryUse::kRemap ? new_size : size));
  }
  // The pages that the call has unmapped or moved away, if it succeeded. The kernel does not say
  // what kDetach and kBreak unmap.
  Range OldPages() const;

  Call call;
  MemoryUse use = MemoryUse::kNone;
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t protection = 0;
  // MAP_, MREMAP_ or SHM_ flags.
  uint32_t flags = 0;
  // The advice, or the futex's command.
  int command = 0;
  // The descriptor that kMap maps, or the System V id that kAttach attaches.
  int source = 0;
  uint64_t offset = 0;
  // Where kRemap has to put the mapping, or a futex's second word.
  uint64_t second_address = 0;
  uint64_t new_size = 0;
};

}  // namespace mvx

#endif  // MVX_KERNEL_MEMORY_CALLS_H_
