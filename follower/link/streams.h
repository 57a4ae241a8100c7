#ifndef MVX_FOLLOWER_LINK_STREAMS_H_
#define MVX_FOLLOWER_LINK_STREAMS_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "follower/link/stream.h"
#include "proto/repeats.h"
#include "proto/thread_id.h"

namespace mvx {

// All that a follower has received and not yet verified: the leader's batches, sorted by thread.
//
// The leader's waits order events of different threads, such as a vfork's child and its parent. So
// a batch enters the streams only when the one that it comes `after` is verified. That holds up
// only a follower that is joining, or that a quorum has left behind.
class Streams {
 public:
  // `wake` is called for each stream that grows.
  explicit Streams(std::function<void(ThreadId)> wake) : wake_(std::move(wake)) {}

  // Events of a thread may arrive before this variant has created it.
  Stream& Of(ThreadId id) { return streams_[id]; }
  // The number of the last batch.
  uint64_t received() const { return received_; }

  // Takes the next batch. It refuses more than a leader with that --max-lag, and with about that
  // many threads, would send.
  absl::Status Add(wire::Batch& batch, uint64_t max_lag, size_t threads);

  struct Progress {
    // The last batch of which nothing is left.
    uint64_t verified = 0;
    // More is to come than the agents' rings hold.
    bool starved = false;
    // Batches have entered the streams.
    bool grew = false;
  };
  // Drops what the agents have verified, and feeds them more.
  Progress Sync();

  // The threads whose streams had events left at the last Sync, or have got some since.
  const std::set<ThreadId>& busy() const { return busy_; }

  // Removes the stream of a thread that has ended. Fails if it still has events.
  bool Remove(ThreadId id);

  // For the source of a join: all streams but those of threads that it `omits`.
  void Save(snapshot::Streams& saved, absl::FunctionRef<bool(ThreadId)> omits);
  // For the joiner, before any batch: the first will have this number.
  void BeginAt(uint64_t batch);
  // Puts the source's streams in place of the batches that it had received. No task may exist yet.
  absl::Status Restore(snapshot::Streams& saved);

 private:
  // These two fail if no leader would send that.
  bool Count(const wire::Chunk& chunk);
  bool Enqueue(wire::Batch& batch);
  // Moves the batches that may follow `verified` into the streams. Returns whether there were any.
  bool Admit(uint64_t verified);
  Progress SyncEach();

  const std::function<void(ThreadId)> wake_;
  RepeatRestorer repeats_;
  std::map<ThreadId, Stream> streams_;
  std::set<ThreadId> busy_;
  // The last batches, which have not entered the streams.
  std::deque<wire::Batch> waiting_;
  bool awaits_snapshot_ = false;
  uint64_t received_ = 0;
  uint64_t verified_ = 0;
  // The bytes of all unverified events.
  uint64_t backlog_ = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_LINK_STREAMS_H_
