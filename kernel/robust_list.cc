#include "kernel/robust_list.h"

#include <linux/futex.h>

#include "kernel/tracee.h"

namespace mvx {

void AbandonRobustMutexes(pid_t tid, uint64_t head, uint32_t owner) {
  struct {
    uint64_t first;
    uint64_t futex_offset;
    uint64_t pending;
  } list = {};
  if (head == 0 || ReadProcessMemory(tid, head, &list, sizeof list) != sizeof list) return;

  const auto abandon = [&](uint64_t entry) {
    const uint64_t address = entry + list.futex_offset;
    uint32_t word = 0;
    ReadProcessMemory(tid, address, &word, sizeof word);
    if ((word & FUTEX_TID_MASK) != owner) return;
    word = (word & FUTEX_WAITERS) | FUTEX_OWNER_DIED;
    WriteProcessMemory(tid, address, &word, sizeof word);
  };
  // The lowest bit of a link marks a priority-inheriting mutex.
  constexpr uint64_t kLinkMask = ~uint64_t{1};
  uint64_t entry = list.first & kLinkMask;
  for (int left = ROBUST_LIST_LIMIT; left > 0 && entry != head; --left) {
    uint64_t next = 0;
    const bool linked = ReadProcessMemory(tid, entry, &next, sizeof next) == sizeof next;
    abandon(entry);
    if (!linked) return;
    entry = next & kLinkMask;
  }
  if (list.pending != 0) abandon(list.pending & kLinkMask);
}

}  // namespace mvx
