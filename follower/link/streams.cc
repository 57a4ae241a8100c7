#include "follower/link/streams.h"

#include <algorithm>
#include <utility>

#include "proto/transport/channel.h"

namespace mvx {

bool Streams::Append(ThreadId id, wire::Chunk chunk, uint64_t batch) {
  if (!chunk.has_event() && (chunk.records().empty() || chunk.records().size() > Ring::kCapacity))
    return false;
  backlog_ += chunk.ByteSizeLong();
  streams_[id].Add(std::move(chunk), batch);
  return true;
}

absl::Status Streams::Add(wire::Batch& batch, uint64_t max_lag, size_t threads,
                          absl::FunctionRef<void(ThreadId)> wake) {
  // Beside the allowed lag a leader may have sent its rings' contents, and one largest result. That
  // also covers a follower that is joining, or that a quorum does not wait for.
  constexpr uint64_t kAllowance = 3 * kMaxMessageSize;
  constexpr size_t kMaxUnbornThreads = size_t{1} << 16;
  ++received_;
  for (wire::Chunk& chunk : *batch.mutable_chunks()) {
    const ThreadId id{chunk.thread()};
    if (!repeats_.Restore(chunk)) return absl::DataLossError("the leader sent a damaged batch");
    if (streams_.size() > threads + kMaxUnbornThreads)
      return absl::DataLossError("the leader sent events for threads that it never created");
    if (!Append(id, std::move(chunk), received_) ||
        (backlog_ > kAllowance && backlog_ - kAllowance > max_lag)) {
      return absl::DataLossError(
          "the leader sent a damaged batch, or more than its --max-lag allows");
    }
    wake(id);
  }
  return absl::OkStatus();
}

void Streams::Save(snapshot::Streams& saved, absl::FunctionRef<bool(ThreadId)> omits) {
  Sync();
  saved.set_received(received_);
  for (const auto& [id, stream] : streams_) {
    if (omits(id)) continue;
    snapshot::Stream& copy = *saved.add_streams();
    copy.set_thread(static_cast<uint64_t>(id));
    stream.Save(copy);
  }
}

absl::Status Streams::Restore(snapshot::Streams& saved) {
  // Positions in a ring must not wrap around.
  constexpr uint64_t kMaxStart = UINT64_MAX / 2;
  std::map<ThreadId, Stream> later = std::exchange(streams_, {});
  backlog_ = 0;
  bool sound = saved.received() <= received_ && saved.received() + 1 >= first_ &&
               saved.streams_size() <= 1 << 17;
  for (snapshot::Stream& stream : *saved.mutable_streams()) {
    const ThreadId id{stream.thread()};
    sound = sound && !streams_.contains(id) && stream.start() <= kMaxStart;
    if (!sound) break;
    streams_[id].BeginAt(stream.start());
    uint64_t batch = 1;
    for (snapshot::Stream::Item& item : *stream.mutable_items()) {
      sound = sound && item.batch() >= std::exchange(batch, item.batch()) &&
              batch <= saved.received() && Append(id, std::move(*item.mutable_chunk()), batch);
    }
    sound = sound && streams_[id].SkipTo(stream.consumed());
  }
  if (!sound) return absl::DataLossError("the snapshot has damaged events");
  for (auto& [id, stream] : later) {
    stream.Drain([&, id = id](wire::Chunk chunk, uint64_t batch) {
      if (batch > saved.received()) Append(id, std::move(chunk), batch);
    });
  }
  return absl::OkStatus();
}

Streams::Progress Streams::Sync() {
  Progress progress = {received_};
  for (auto& [id, stream] : streams_) {
    stream.Sync();
    backlog_ -= stream.TakeDropped();
    if (!stream.empty()) progress.verified = std::min(progress.verified, stream.batch() - 1);
    progress.starved |= stream.starved();
  }
  return progress;
}

bool Streams::Remove(ThreadId id) {
  backlog_ -= streams_[id].TakeDropped();
  return streams_[id].empty() && streams_.erase(id) != 0;
}

}  // namespace mvx
