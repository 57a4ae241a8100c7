// Where pages live: locking, sealing, writing back and NUMA placement. None of it changes what
// memory holds, so followers need not repeat it.

#ifndef MVX_KERNEL_SYSCALLS_PAGING_ROWS_H_
#define MVX_KERNEL_SYSCALLS_PAGING_ROWS_H_

#include <sys/syscall.h>

#include <cstddef>
#include <cstdint>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

// A node mask has one bit less than its size argument says. Rows cannot count in bits, so each size
// that programs use has its own: a word, or the 1024 nodes of distributions' kernels.
struct NodeMask {
  uint32_t mask;
  uint32_t value;
  size_t bytes;
  char label[24];
};

inline constexpr NodeMask kNoNodes = {~1U, 0, 0, "no nodes"};
inline constexpr NodeMask kFewNodes = {~63U, 0, 8, "under 63 nodes"};
inline constexpr NodeMask k64Nodes = {~1U, 64, 8, "64 nodes"};
inline constexpr NodeMask k1024Nodes = {~1U, 1024, 128, "1024 nodes"};

constexpr Arg Nodes(Direction direction, const NodeMask& nodes) {
  return nodes.bytes == 0 ? Address() : MakeArg(Arg::kBuffer, direction, Bytes(nodes.bytes));
}

constexpr Syscall Mbind(const NodeMask& nodes) {
  return Syscall(SYS_mbind, "mbind")
      .OnMemory(MemoryUse::kAboutPages)
      .WhenMasked(4, nodes.mask, nodes.value, nodes.label)
      .Args(Address(), Long(), Int(), Nodes(kIn, nodes), Long(), Flags());
}

constexpr Syscall SetMempolicy(const NodeMask& nodes) {
  return Syscall(SYS_set_mempolicy, "set_mempolicy")
      .WhenMasked(2, nodes.mask, nodes.value, nodes.label)
      .Args(Int(), Nodes(kIn, nodes), Long());
}

constexpr Syscall GetMempolicy(const NodeMask& nodes) {
  return Syscall(SYS_get_mempolicy, "get_mempolicy")
      .WhenMasked(2, nodes.mask, nodes.value, nodes.label)
      .Args(Out(shape::kInt), Nodes(kOut, nodes), Long(), Address(), Long());
}

constexpr Syscall MigratePages(const NodeMask& nodes) {
  return Syscall(SYS_migrate_pages, "migrate_pages")
      .WhenMasked(1, nodes.mask, nodes.value, nodes.label)
      .Args(Int(), Long(), Nodes(kIn, nodes), Nodes(kIn, nodes));
}

inline constexpr Syscall kPagingRows[] = {
    Syscall(SYS_mlock, "mlock").OnMemory(MemoryUse::kAboutPages).Args(Address(), Long()),
    Syscall(SYS_mlock2, "mlock2").OnMemory(MemoryUse::kAboutPages).Args(Address(), Long(), Flags()),
    Syscall(SYS_munlock, "munlock").OnMemory(MemoryUse::kAboutPages).Args(Address(), Long()),
    Syscall(SYS_mlockall, "mlockall").Args(Flags()).Does(Effect::kLocksAll),
    Syscall(SYS_munlockall, "munlockall"),
    Syscall(SYS_msync, "msync")
        .OnMemory(MemoryUse::kAboutPages)
        .Args(Address(), Long(), Flags())
        .MayBlock(),
    Syscall(SYS_mincore, "mincore")
        .OnMemory(MemoryUse::kListsPages)
        .Args(Address(), Long(), Out().Count(1).PerPage()),
    Syscall(462, "mseal").Args(Address(), Long(), Long()).Revised(),
    Syscall(SYS_process_mrelease, "process_mrelease").Args(Fd(), Flags()),

    Mbind(kNoNodes),
    Mbind(kFewNodes),
    Mbind(k64Nodes),
    Mbind(k1024Nodes),
    SetMempolicy(kNoNodes),
    SetMempolicy(kFewNodes),
    SetMempolicy(k64Nodes),
    SetMempolicy(k1024Nodes),
    GetMempolicy(kNoNodes),
    GetMempolicy(kFewNodes),
    GetMempolicy(k64Nodes),
    GetMempolicy(k1024Nodes),
    MigratePages(kNoNodes),
    MigratePages(kFewNodes),
    MigratePages(k64Nodes),
    MigratePages(k1024Nodes),
    Syscall(SYS_move_pages, "move_pages")
        .Args(Int(), Long(), In(Struct(8, AddressMember(0))).Count(1), In(shape::kInt).Count(1),
              Out(shape::kInt).Count(1), Flags()),
    Syscall(SYS_set_mempolicy_home_node, "set_mempolicy_home_node")
        .Args(Address(), Long(), Long(), Long()),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_PAGING_ROWS_H_
