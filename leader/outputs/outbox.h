// Held outputs. A send returns at once, as if the file had taken it. The monitor keeps the bytes
// that the followers compare, and writes them through its own descriptor for the file once every
// stream is verified up to that moment.

#ifndef MVX_LEADER_OUTPUTS_OUTBOX_H_
#define MVX_LEADER_OUTPUTS_OUTBOX_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "leader/outputs/file_facts.h"
#include "leader/outputs/queue.h"
#include "leader/outputs/room_watcher.h"
#include "monitor/bell.h"
#include "monitor/status/histogram.h"

namespace mvx {

// All the queues of a run. It must outlive them.
class Outbox final : private Queue::Owner {
 public:
  // The most that all queues together hold of what is not verified.
  static constexpr size_t kUnverifiedLimit = size_t{32} << 20;
  // Once they hold this much that their files do not take, each is kept to the smaller limit.
  static constexpr size_t kBacklogLimit = size_t{32} << 20;
  static constexpr size_t kCrowdedQueueLimit = size_t{16} << 10;

  explicit Outbox(Bell& bell, Histogram* hold_times = nullptr)
      : bell_(bell), hold_times_(hold_times), watcher_(bell) {}

  // Null if that file has no queue.
  std::shared_ptr<Queue> Find(FileId file) const;
  // A queue for a file that has none.
  std::shared_ptr<Queue> Open(FileId file, std::unique_ptr<Sink> sink);

  // How much more may be held for `queue`.
  size_t RoomIn(const Queue& queue, bool blocks) const;
  void Hold(const std::shared_ptr<Queue>& queue, Message message);

  // The number of messages that wait to be given the batch that covers them.
  size_t unassigned() const { return unassigned_; }
  // Keeps later bytes from being added to those messages.
  void Seal() { sealed_ = true; }
  // The first `count` of those may leave once `batch` is verified.
  void Assign(size_t count, uint64_t batch);

  // Sends what `verified` covers, in the order in which it was held, as far as the sinks take it.
  void Pump(uint64_t verified);
  // Whether Pump has to be called again within a millisecond or so, though the bell may not ring.
  bool polls() const { return !polled_.empty(); }
  // Whether a regular file lacks bytes that the program has written to it.
  bool holds_file_output() const;

  // Resets the connection of `queue`, once what is verified has had its time to arrive.
  void CutShort(const std::shared_ptr<Queue>& queue);
  // Ends the run's outputs: sends what `verified` covers, and drops the rest. After a halt that may
  // take a second, and else as long as the peers need. `has_patience` is asked how long none has
  // taken anything, and can end the wait.
  void Finish(uint64_t verified, bool halted,
              absl::FunctionRef<bool(Clock::duration)> has_patience);
  // Says what was lost that the program counts as written. Empty if there is nothing.
  const std::string& loss() const { return loss_; }

 private:
  struct Waiting {
    std::shared_ptr<Queue> queue;
    uint64_t number = 0;
    size_t charge = 0;
    uint64_t batch = 0;
    Clock::time_point since = {};  // Only with `hold_times_`.
  };
  // By the descriptors of their sinks.
  using Queues = std::map<int, std::shared_ptr<Queue>>;

  size_t limit() const override { return crowded_ ? kCrowdedQueueLimit : Queue::kLimit; }
  void OnHeld(int64_t change) override { total_ += change; }
  void OnState(Queue& queue, Queue::State before) override;
  void OnRefused(const Queue& queue, size_t size, int error) override;

  void SendUnblocked();
  void KeepToLimits();
  std::vector<std::shared_ptr<Queue>> Blocked() const;

  Bell& bell_;
  Histogram* const hold_times_;
  absl::flat_hash_map<FileId, std::weak_ptr<Queue>> queues_;
  RoomWatcher watcher_;
  size_t total_ = 0;
  size_t unverified_ = 0;
  bool crowded_ = false;
  size_t unassigned_ = 0;
  bool sealed_ = false;
  std::deque<Waiting> waiting_;
  // The queues that are not flowing, and those of them that the watcher does not wait for.
  Queues blocked_;
  Queues polled_;
  Clock::time_point last_poll_;
  std::vector<std::shared_ptr<Queue>> cut_short_;
  std::string loss_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_OUTBOX_H_
