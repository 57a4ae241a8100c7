#include "leader/shm/held_writes.h"

#include <linux/futex.h>

#include "agents/abi/turn.h"
#include "leader/leader.h"
#include "leader/task/task.h"
#include "proto/access.h"

namespace mvx {

bool HeldWrites::Take(LeaderTask& task, std::string_view record) {
  if (!IsAccessRecord(record.data(), record.size())) return false;
  const uint8_t marks = Load<AccessHeader>(record.data()).marks;
  if (marks & AccessHeader::kAnnounced) {
    // A thread waits for one at a time.
    std::erase_if(writes_, [&](const Write& write) { return write.thread == task.id(); });
    writes_.push_back({task.id()});
  } else if (!(marks & AccessHeader::kContinued)) {
    task.leader().ledger().CountAgentAccess();
  }
  return true;
}

void HeldWrites::Serve(Leader& leader) {
  constexpr uint64_t kCovering = UINT64_MAX;
  while (!writes_.empty() && writes_.front().batch != 0 &&
         writes_.front().batch <= leader.lockstep().released()) {
    if (const Task* task = leader.Find(writes_.front().thread);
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
  const uint64_t batch = leader.lockstep().Demand();
  for (Write& write : writes_) {
    if (write.batch == kCovering) write.batch = batch;
  }
  if (writes_.back().batch == 0) leader.bell().Ring();
}

}  // namespace mvx
