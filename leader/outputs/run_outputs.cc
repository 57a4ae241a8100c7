#include "leader/outputs/run_outputs.h"

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "kernel/proc.h"
#include "leader/outputs/descriptor_table.h"

namespace mvx {

RunOutputs::RunOutputs(const OutputOptions& options, Bell& bell, Histogram* hold_times, Loop loop)
    : options_(options),
      bell_(bell),
      loop_(std::move(loop)),
      files_{RunBoundary(options.inherited, loop_.processes), Outbox(bell, hold_times),
             options.queues, options.guards_files, ExemptFiles(options.exempt)},
      journal_(bell.page()) {}

bool RunOutputs::has_clients() const {
  return files_.boundary.has_listened() ||
         std::ranges::any_of(tables_, [](const auto* table) { return table->HasConnection(); });
}

void RunOutputs::DrainEachRing() {
  const uint64_t next_write = journal_.next_number();
  loop_.drain_each_ring();
  journal_.Cover(next_write, loop_.open_batch());
}

// The first `close` that is found for a number need not be the one that ended its queue: another
// thread may have reused the number. So a queue lasts for one more pass, which finds all its sends.
// The same goes for the writes to a file.
void RunOutputs::DrainRings() {
  DrainEachRing();
  if (closed_.empty()) return;
  const std::vector<ClosedDescriptor> closed = std::exchange(closed_, {});
  DrainEachRing();
  for (const auto& [weak_table, fd] : closed) {
    if (const std::shared_ptr<DescriptorTable> table = weak_table.lock()) table->ForgetClosed(fd);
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

void RunOutputs::Release(uint64_t verified) {
  outbox().Pump(verified);
  journal_.Release(verified);
}

void RunOutputs::OnHalt() {
  DrainRings();
  for (const auto& [pid, tid] : loop_.processes.list()) {
    for (const int fd : NumberedEntries(ProcPath(tid, "fd")))
      files_.Identify(pid, tid, fd)->OnHalt();
  }
}

}  // namespace mvx
