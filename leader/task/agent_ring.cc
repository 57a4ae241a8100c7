// The monitor's end of a leading thread's ring.

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernel/proc.h"
#include "leader/leader.h"
#include "leader/outputs/sends.h"
#include "leader/partial/thread.h"
#include "leader/task/task.h"

namespace mvx {

namespace {

// As Ring::CopyOut, without filling the string with zeros first.
std::string CopyOf(const Ring& ring, uint64_t position, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(ring.bytes), Ring::kCapacity);
  std::string copy;
  copy.reserve(size);
  copy += bytes.substr(position % Ring::kCapacity, size);
  copy += bytes.substr(0, size - copy.size());
  return copy;
}

}  // namespace

bool LeaderTask::Drain() {
  if (partial_ != nullptr) partial_->CountCalls();
  if (!has_space() || !leader_.uses_rings()) return false;
  Ring& ring = slot().ring;
  const uint64_t written = ring.written.load(std::memory_order_acquire);
  const bool news = written != drained_;
  if (news) {
    // The variant can still write to the ring, so validate the copy and never the original.
    const bool bounded =
        written - freed_ <= Ring::kCapacity && written - drained_ <= Ring::kCapacity;
    std::string records = CopyOf(ring, drained_, bounded ? written - drained_ : 0);
    drained_ = written;
    uint64_t count = 0;
    if (!bounded || !SplitRecords(records, count)) {
      leader_.Fail(
          "the program has overwritten the agent's records, so its calls cannot be checked");
      return false;
    }
    if (count > 0) leader_.link().AddRecords(stream(), std::move(records), count, NoteProgress());
  }
  // All that is published is sent, since a follower may need it to verify what it has. Beyond the
  // allowed lag the room is just not given back, and the agent leaves its calls to the monitor.
  if (freed_ != drained_ && !leader_.link().lagging()) {
    ring.consumed = freed_ = drained_;
  }
  // The sync agent cannot do that, and sleeps.
  if (slot().sleep.sleeping != 0 && freed_ != drained_) {
    if (news || !std::exchange(demanded_room_, true)) leader_.link().Demand();
  } else if (slot().sleep.sleeping != 0) {
    demanded_room_ = false;
    slot().sleep.sleeping = 0;
    ++slot().sleep.wakeups;
    SharedFutex(slot().sleep.wakeups, FUTEX_WAKE, 1, 0);
  }
  return news;
}

// Counts the events, queues the held sends and removes what stays on the leader.
bool LeaderTask::SplitRecords(std::string& records, uint64_t& count) {
  size_t kept = 0;
  for (size_t at = 0; at < records.size();) {
    if (records.size() - at < sizeof(RecordHeader)) return false;
    const auto header = Load<RecordHeader>(&records[at]);
    if (header.size < sizeof header ||
        header.size > std::min(records.size() - at, kMaxAgentRecord)) {
      return false;
    }
    const std::string_view record(&records[at], header.size);
    at += header.size;
    if (header.flags & RecordHeader::kFileData) {
      file_data_ = record.substr(sizeof header);
      continue;
    }
    if (!(header.flags & RecordHeader::kSync)) leader_.link().schedule().NoteCall();
    if (header.flags & RecordHeader::kSync) {
      if (!CountSyncRecord(leader_, record)) return false;
    } else if (!leader_.uses_agent()) {
      return false;
    } else if (header.flags & RecordHeader::kShm) {
      if (!leader_.held_writes().Take(*this, record)) return false;
    } else if (!(header.flags & RecordHeader::kResult)) {
      leader_.ledger().CountAgentCalls(1);
      const Effect effect = FirstRowOf(header.number).effect;
      if (notes().inherited.clocks.Count(effect)) UpdateAttention();
      if (header.flags & ~kAgentEntryFlags) return false;
      if (effect == Effect::kCloses) NoteCloseRecord(*this, record);
      if (header.flags & RecordHeader::kHeld) {
        if (!HoldRecord(*this, record, file_data_)) return false;
        file_data_.clear();
      }
    }
    if (kept != at - header.size) memmove(&records[kept], record.data(), record.size());
    kept += header.size;
    ++count;
  }
  records.resize(kept);
  return true;
}

// Returns Chunk::cpu_ms for the event that the thread has just produced.
uint64_t LeaderTask::NoteProgress() {
  constexpr auto kLongStretch = std::chrono::milliseconds(100);
  const Clock::time_point now = Clock::now();
  const Clock::duration elapsed = now - std::exchange(last_event_, now);
  deadline_.reset();
  probe_steps_ = 0;
  if (elapsed < kLongStretch) return 0;
  // The last reading may be much older than the last event, so the elapsed time bounds it too.
  const absl::Duration before = std::exchange(cpu_time_, ThreadCpuTime(tracee().tid()));
  const absl::Duration used =
      cpu_time_ > absl::ZeroDuration() || !ended() ? cpu_time_ - before : absl::InfiniteDuration();
  return absl::ToInt64Milliseconds(
      std::clamp(used, absl::ZeroDuration(), absl::FromChrono(elapsed)));
}

}  // namespace mvx
