#include "leader/outputs/run_outputs.h"

#include <algorithm>
#include <utility>

#include "leader/outputs/descriptor_table.h"

namespace mvx {

RunOutputs::RunOutputs(const OutputOptions& options, Bell& bell, Histogram* hold_times,
                       std::function<void()> drain_each_ring, std::function<bool(pid_t)> is_traced)
    : options_(options),
      bell_(bell),
      drain_each_ring_(std::move(drain_each_ring)),
      files_{RunBoundary(options.inherited), Outbox(bell, hold_times), std::move(is_traced)} {}

bool RunOutputs::has_clients() const {
  return files_.boundary.has_listened() ||
         std::ranges::any_of(tables_, [](const auto* table) { return !table->queues_.empty(); });
}

// The first `close` that is found for a number need not be the one that ended its queue: another
// thread may have reused the number. So a queue lasts for one more pass, which finds all its sends.
void RunOutputs::DrainRings() {
  drain_each_ring_();
  if (closed_.empty()) return;
  const std::vector<ClosedQueue> closed = std::exchange(closed_, {});
  drain_each_ring_();
  for (const auto& [weak_table, fd] : closed) {
    const std::shared_ptr<DescriptorTable> table = weak_table.lock();
    if (table == nullptr) continue;
    const auto entry = table->queues_.find(fd);
    if (entry != table->queues_.end() && entry->second.hint().closed_by_agent())
      table->queues_.erase(entry);
  }
}

// A held send waits for all that any thread published before it. One pass over the rings can miss
// some of that, in a ring that it had looked at earlier, so it takes a second.
void RunOutputs::AssignBatches(absl::FunctionRef<uint64_t()> demand) {
  const size_t count = outbox().unassigned();
  if (count == 0) return;
  outbox().Seal();
  DrainRings();
  outbox().Assign(count, demand());
  if (outbox().unassigned() > 0) bell_.Ring();
}

void RunOutputs::Finish(uint64_t verified, Clock::duration patience, Clock::duration limit,
                        absl::FunctionRef<bool()> interrupted) {
  outbox().Pump(verified);
  outbox().DropUnverified();
  for (const Clock::time_point end = Clock::now() + limit; !outbox().empty();) {
    const uint32_t count = bell_.Count();
    const bool gives_up = interrupted();
    outbox().Pump(0);
    outbox().DropStalled(Clock::now() < end && !gives_up ? patience : Clock::duration());
    if (!outbox().empty()) bell_.Wait(count, RunPage::kAsleep, std::chrono::milliseconds(100));
  }
}

}  // namespace mvx
