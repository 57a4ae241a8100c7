#ifndef MVX_FOLLOWER_LINK_STREAMS_H_
#define MVX_FOLLOWER_LINK_STREAMS_H_

#include <cstdint>
#include <map>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "follower/link/stream.h"
#include "proto/repeats.h"
#include "proto/thread_id.h"

namespace mvx {

// All that a follower has received and not yet verified: the leader's batches, sorted by thread.
class Streams {
 public:
  // Events of a thread may arrive before this variant has created it.
  Stream& Of(ThreadId id) { return streams_[id]; }
  // The number of the last batch.
  uint64_t received() const { return received_; }

  // Takes the next batch, and calls `wake` for each stream that grows. It refuses more than a
  // leader with that --max-lag, and with about that many threads, would send.
  absl::Status Add(wire::Batch& batch, uint64_t max_lag, size_t threads,
                   absl::FunctionRef<void(ThreadId)> wake);

  struct Progress {
    // The last batch of which nothing is left.
    uint64_t verified = 0;
    // An agent has more to come than its ring holds.
    bool starved = false;
  };
  // Drops what the agents have verified, and feeds them more.
  Progress Sync();

  // Removes the stream of a thread that has ended. Fails if it still has events.
  bool Remove(ThreadId id);

  // For the source of a join: all streams but those of threads that it `omits`.
  void Save(snapshot::Streams& saved, absl::FunctionRef<bool(ThreadId)> omits);
  // For the joiner, before any batch: the first will have this number.
  void BeginAt(uint64_t batch) { received_ = (first_ = batch) - 1; }
  // Puts the source's streams in place of the batches that it had received. No task may exist yet.
  absl::Status Restore(snapshot::Streams& saved);

 private:
  // Fails if no leader would send that.
  bool Append(ThreadId id, wire::Chunk chunk, uint64_t batch);

  RepeatRestorer repeats_;
  std::map<ThreadId, Stream> streams_;
  uint64_t first_ = 1;
  uint64_t received_ = 0;
  // The bytes of all unverified events.
  uint64_t backlog_ = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_LINK_STREAMS_H_
