#include "follower/link/streams.h"

#include <algorithm>
#include <set>
#include <utility>

#include "proto/transport/channel.h"

namespace mvx {

namespace {

constexpr size_t kMaxUnbornThreads = size_t{1} << 16;

}  // namespace

bool Streams::Count(const wire::Chunk& chunk) {
  backlog_ += chunk.ByteSizeLong();
  return chunk.has_event() ||
         (!chunk.records().empty() && chunk.records().size() <= Ring::kCapacity);
}

bool Streams::Enqueue(wire::Batch& batch) {
  batch.set_sequence(++received_);
  backlog_ += sizeof batch;
  return batch.after() < received_ &&
         std::ranges::all_of(waiting_.emplace_back(std::move(batch)).chunks(),
                             std::bind_front(&Streams::Count, this));
}

bool Streams::Admit(uint64_t verified) {
  const size_t before = waiting_.size();
  // With that many streams the next Add fails.
  for (; !awaits_snapshot_ && !waiting_.empty() && waiting_.front().after() <= verified &&
         streams_.size() < 4 * kMaxUnbornThreads;
       waiting_.pop_front()) {
    wire::Batch& batch = waiting_.front();
    backlog_ -= sizeof batch;
    for (wire::Chunk& chunk : *batch.mutable_chunks()) {
      const ThreadId id{chunk.thread()};
      streams_[id].Add(std::move(chunk), batch.sequence());
      busy_.insert(id);
      wake_(id);
    }
  }
  return waiting_.size() != before;
}

absl::Status Streams::Add(wire::Batch& batch, uint64_t max_lag, size_t threads) {
  // Beside the allowed lag a leader may have sent its rings' contents, and one largest result. That
  // also covers a follower that is joining, or that a quorum does not wait for.
  constexpr uint64_t kAllowance = 3 * kMaxMessageSize;
  std::set<ThreadId> unborn;
  for (wire::Chunk& chunk : *batch.mutable_chunks()) {
    if (!repeats_.Restore(chunk)) return absl::DataLossError("the leader sent a damaged batch");
    if (const ThreadId id{chunk.thread()}; !streams_.contains(id)) unborn.insert(id);
    if (streams_.size() + unborn.size() > threads + kMaxUnbornThreads)
      return absl::DataLossError("the leader sent events for threads that it never created");
  }
  if (!Enqueue(batch) || (backlog_ > kAllowance && backlog_ - kAllowance > max_lag))
    return absl::DataLossError(
        "the leader sent a damaged batch, or more than its --max-lag allows");
  Admit(verified_);
  return absl::OkStatus();
}

void Streams::Save(snapshot::Streams& saved, absl::FunctionRef<bool(ThreadId)> omits) {
  Sync();
  saved.set_received(received_);
  saved.mutable_waiting()->Add(waiting_.begin(), waiting_.end());
  for (const auto& [id, stream] : streams_) {
    if (omits(id)) continue;
    snapshot::Stream& copy = *saved.add_streams();
    copy.set_thread(static_cast<uint64_t>(id));
    stream.Save(copy);
  }
}

void Streams::BeginAt(uint64_t batch) {
  received_ = batch - 1;
  awaits_snapshot_ = true;
}

absl::Status Streams::Restore(snapshot::Streams& saved) {
  // Positions in a ring must not wrap around.
  constexpr uint64_t kMaxStart = UINT64_MAX / 2;
  std::deque<wire::Batch> own = std::exchange(waiting_, {});
  bool sound = saved.received() <= received_ && saved.received() >= received_ - own.size() &&
               std::cmp_less_equal(saved.waiting_size(), saved.received()) &&
               std::cmp_less_equal(saved.streams_size(), 2 * kMaxUnbornThreads);
  backlog_ = 0;
  received_ = saved.received() - saved.waiting_size();
  for (snapshot::Stream& stream : *saved.mutable_streams()) {
    const ThreadId id{stream.thread()};
    sound = sound && !streams_.contains(id) && stream.start() <= kMaxStart;
    if (!sound) break;
    streams_[id].BeginAt(stream);
    busy_.insert(id);
    uint64_t batch = 1;
    for (snapshot::Stream::Item& item : *stream.mutable_items()) {
      sound = sound && item.batch() >= std::exchange(batch, item.batch()) && batch <= received_ &&
              Count(item.chunk());
      if (sound) streams_[id].Add(std::move(*item.mutable_chunk()), batch);
    }
    sound = sound && streams_[id].SkipTo(stream.consumed());
  }
  for (wire::Batch& batch : *saved.mutable_waiting()) sound = sound && Enqueue(batch);
  for (wire::Batch& batch : own) sound = sound && (batch.sequence() <= received_ || Enqueue(batch));
  awaits_snapshot_ = !sound;
  return sound ? absl::OkStatus() : absl::DataLossError("the snapshot has damaged events");
}

Streams::Progress Streams::SyncEach() {
  Progress progress = {received_ - waiting_.size(), !waiting_.empty()};
  std::erase_if(busy_, [&](ThreadId id) {
    Stream& stream = streams_.at(id);
    stream.Sync();
    backlog_ -= stream.TakeDropped();
    if (!stream.empty()) progress.verified = std::min(progress.verified, stream.batch() - 1);
    progress.starved |= stream.starved();
    return stream.empty();
  });
  return progress;
}

Streams::Progress Streams::Sync() {
  for (bool grew = false;; grew = true) {
    Progress progress = SyncEach();
    progress.grew = grew;
    if (!Admit(verified_ = progress.verified)) return progress;
  }
}

bool Streams::Remove(ThreadId id) {
  backlog_ -= streams_[id].TakeDropped();
  if (!streams_[id].empty()) return false;
  busy_.erase(id);
  streams_.erase(id);
  return true;
}

}  // namespace mvx
