#include "follower/link/streams.h"

#include <algorithm>
#include <utility>

#include "proto/transport/channel.h"

namespace mvx {

absl::Status Streams::Add(wire::Batch& batch, uint64_t max_lag, size_t threads,
                          absl::FunctionRef<void(ThreadId)> wake) {
  // Beside the allowed lag a leader may have sent its rings' contents, and one largest result.
  constexpr uint64_t kAllowance = 3 * kMaxMessageSize;
  constexpr size_t kMaxUnbornThreads = size_t{1} << 16;
  ++received_;
  for (wire::Chunk& chunk : *batch.mutable_chunks()) {
    const ThreadId id{chunk.thread()};
    if (!repeats_.Restore(chunk)) return absl::DataLossError("the leader sent a damaged batch");
    backlog_ += chunk.ByteSizeLong();
    const bool fits = chunk.has_event() ||
                      (!chunk.records().empty() && chunk.records().size() <= Ring::kCapacity);
    if (!fits || (backlog_ > kAllowance && backlog_ - kAllowance > max_lag)) {
      return absl::DataLossError(
          "the leader sent a damaged batch, or more than its --max-lag allows");
    }
    if (streams_.size() > threads + kMaxUnbornThreads)
      return absl::DataLossError("the leader sent events for threads that it never created");
    streams_[id].Add(std::move(chunk), received_);
    wake(id);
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
