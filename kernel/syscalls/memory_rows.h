#ifndef MVX_KERNEL_SYSCALLS_MEMORY_ROWS_H_
#define MVX_KERNEL_SYSCALLS_MEMORY_ROWS_H_

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>

#include "kernel/syscalls/row.h"

namespace mvx {

constexpr Syscall OnMappings(int number, const char* name, MemoryUse use, Handling handling) {
  return Syscall(number, name).OnMemory(use).HandledAs(handling);
}

// One piece of advice to madvise. What changes the contents of memory runs in every variant.
constexpr Syscall Advice(uint32_t advice, const char* label, Handling handling) {
  return OnMappings(SYS_madvise, "madvise", MemoryUse::kAdvise, handling)
      .When(2, advice, label)
      .Args(Address(), Long(), Int())
      .RelaxedFrom(Level::kNonsocketRo)
      .MonitorOnly();
}

inline constexpr Syscall kMemoryRows[] = {
    OnMappings(SYS_mmap, "mmap", MemoryUse::kMap, Handling::kMap)
        .WhenMasked(2, PROT_EXEC, 0, "")
        .WhenMasked(3, ~uint32_t{MAP_NORESERVE | MAP_FIXED_NOREPLACE}, MAP_PRIVATE | MAP_ANONYMOUS,
                    "plain memory")
        .Args(Address(), Long(), Flags(), Flags(), Unused(), Unused())
        .Local(),
    OnMappings(SYS_mmap, "mmap", MemoryUse::kMap, Handling::kMap)
        .WhenMasked(2, PROT_EXEC, 0, "")
        .WhenMasked(3, MAP_ANONYMOUS, MAP_ANONYMOUS, "anonymous, not executable")
        .Args(Address(), Long(), Flags(), Flags(), Unused(), Unused())
        .RelaxedFrom(Level::kNonsocketRo),
    OnMappings(SYS_mmap, "mmap", MemoryUse::kMap, Handling::kMap)
        .WhenMasked(2, PROT_WRITE | PROT_EXEC, 0, "")
        .WhenMasked(3, MAP_TYPE | MAP_FIXED, MAP_SHARED, "shared, for reading")
        .Args(Address(), Long(), Flags(), Flags(), Fd(), Long())
        .RelaxedFrom(Level::kNonsocketRo)
        .Note("It still waits unless it is no more than a read: see shared-memory.md."),
    OnMappings(SYS_mmap, "mmap", MemoryUse::kMap, Handling::kMap)
        .Args(Address(), Long(), Flags(), Flags(), Fd(), Long())
        .Note("A file that may change is a snapshot if mapped private, and a segment if shared."),
    OnMappings(SYS_munmap, "munmap", MemoryUse::kUnmap, Handling::kChangeMapping)
        .Args(Address(), Long())
        .Local(),
    OnMappings(SYS_mprotect, "mprotect", MemoryUse::kProtect, Handling::kChangeMapping)
        .WhenMasked(2, PROT_EXEC, 0, "not executable")
        .Args(Address(), Long(), Flags())
        .Local(),
    OnMappings(SYS_mprotect, "mprotect", MemoryUse::kProtect, Handling::kChangeMapping)
        .Args(Address(), Long(), Flags()),
    OnMappings(SYS_mremap, "mremap", MemoryUse::kRemap, Handling::kRemap)
        .WhenMasked(3, MREMAP_FIXED, 0, "without MREMAP_FIXED")
        .Args(Address(), Long(), Long(), Flags())
        .RelaxedFrom(Level::kNonsocketRo),
    OnMappings(SYS_mremap, "mremap", MemoryUse::kRemap, Handling::kRemap)
        .Args(Address(), Long(), Long(), Flags(), Address()),
    OnMappings(SYS_brk, "brk", MemoryUse::kBreak, Handling::kBreak)
        .Args(Address())
        .RelaxedFrom(Level::kNonsocketRo),
    Advice(MADV_DONTNEED, "MADV_DONTNEED", Handling::kChangeMapping).Local(),
    Advice(MADV_DONTNEED_LOCKED, "MADV_DONTNEED_LOCKED", Handling::kChangeMapping),
    Advice(MADV_FREE, "MADV_FREE", Handling::kChangeMapping)
        .Local()
        .Note("Frees at once, since hosts would otherwise do so at different times."),
    Advice(MADV_REMOVE, "MADV_REMOVE", Handling::kChangeMapping),
    Advice(MADV_DONTFORK, "MADV_DONTFORK", Handling::kChangeMapping),
    Advice(MADV_DOFORK, "MADV_DOFORK", Handling::kChangeMapping),
    Advice(MADV_WIPEONFORK, "MADV_WIPEONFORK", Handling::kChangeMapping),
    Advice(MADV_KEEPONFORK, "MADV_KEEPONFORK", Handling::kChangeMapping),
    Advice(MADV_NORMAL, "MADV_NORMAL", Handling::kLeader),
    Advice(MADV_RANDOM, "MADV_RANDOM", Handling::kLeader),
    Advice(MADV_SEQUENTIAL, "MADV_SEQUENTIAL", Handling::kLeader),
    Advice(MADV_WILLNEED, "MADV_WILLNEED", Handling::kLeader),
    Advice(MADV_MERGEABLE, "MADV_MERGEABLE", Handling::kLeader),
    Advice(MADV_UNMERGEABLE, "MADV_UNMERGEABLE", Handling::kLeader),
    Advice(MADV_HUGEPAGE, "MADV_HUGEPAGE", Handling::kLeader),
    Advice(MADV_NOHUGEPAGE, "MADV_NOHUGEPAGE", Handling::kLeader),
    Advice(MADV_DONTDUMP, "MADV_DONTDUMP", Handling::kLeader),
    Advice(MADV_DODUMP, "MADV_DODUMP", Handling::kLeader),
    Advice(MADV_COLD, "MADV_COLD", Handling::kLeader),
    Advice(MADV_PAGEOUT, "MADV_PAGEOUT", Handling::kLeader),
    Advice(MADV_POPULATE_READ, "MADV_POPULATE_READ", Handling::kLeader),
    Advice(MADV_POPULATE_WRITE, "MADV_POPULATE_WRITE", Handling::kLeader),
    Syscall(SYS_madvise, "madvise")
        .OnMemory(MemoryUse::kAdvise)
        .Args(Address(), Long(), Int())
        .RefusedSilently(EINVAL, "Other advice fails as on a kernel that lacks it."),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_MEMORY_ROWS_H_
