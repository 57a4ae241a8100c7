#include "leader/shm/held_writes.h"

#include <linux/futex.h>

#include "agents/abi/turn.h"
#include "proto/access.h"

namespace mvx {

bool HeldWrites::Take(ThreadId thread, std::string_view record) {
  if (!IsAccessRecord(record.data(), record.size())) return false;
  const uint8_t marks = Load<AccessHeader>(record.data()).marks;
  if (marks & AccessHeader::kAnnounced) {
    // A thread waits for one at a time.
    std::erase_if(writes_, [&](const Write& write) { return write.thread == thread; });
    writes_.push_back({thread});
  } else if (!(marks & AccessHeader::kContinued)) {
    setup_.ledger.CountAgentAccess();
  }
  return true;
}

void HeldWrites::Release() {
  constexpr uint64_t kCovering = UINT64_MAX;
  while (!writes_.empty() && writes_.front().batch != 0 &&
         writes_.front().batch <= setup_.lockstep.released()) {
    if (const Task* task = setup_.monitor.Find(writes_.front().thread);
        task != nullptr && task->has_space()) {
      task->slot().shm.released = 1;
      SharedFutex(task->slot().shm.released, FUTEX_WAKE, 1, 0);
    }
    writes_.pop_front();
  }
  if (writes_.empty() || writes_.back().batch != 0) return;
  // A write waits for all that any thread published before it, and that takes a second pass.
  for (Write& write : writes_) {
    if (write.batch == 0) write.batch = kCovering;
  }
  const uint64_t batch = setup_.lockstep.Demand();
  for (Write& write : writes_) {
    if (write.batch == kCovering) write.batch = batch;
  }
  if (writes_.back().batch == 0) setup_.monitor.bell().Ring();
}

}  // namespace mvx
