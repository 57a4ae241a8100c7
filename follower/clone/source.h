#ifndef MVX_FOLLOWER_CLONE_SOURCE_H_
#define MVX_FOLLOWER_CLONE_SOURCE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/fiber/fiber.h"
#include "follower/clone/memory_image.h"
#include "follower/clone/parts.h"

namespace mvx {

// A follower's work as the source of a join: it pauses the variant for a snapshot, and sends that
// while the variant runs on. A failure ends only the snapshot.
class CloneSource {
 public:
  // `others_rest` says whether all that is no thread's work is at a place where it can be begun
  // again.
  CloneSource(const CloneParts& parts, std::function<bool()> others_rest)
      : parts_(parts), others_rest_(std::move(others_rest)), rounds_(parts.monitor.bell()) {}

  // The leader's messages. An empty order cancels.
  void Order(wire::CloneOrder order) { next_order_ = std::move(order); }
  void Credit(const wire::CloneCredit& credit);

  // For the event loop, before the fibers run. While this is busy, the loop must not sleep for
  // long.
  void Serve();
  bool busy() const { return fiber_ != nullptr; }
  bool holds_still() const { return holds_still_; }
  // At the end of the run, before any task is destroyed.
  void Stop();

 private:
  absl::Status Work();
  // Stops all threads where they can be rebuilt.
  absl::Status Pause();
  bool AllRest() const;
  void Thaw();
  void Emit(std::string content, bool last);
  void GiveUp(const std::string& reason);

  const CloneParts parts_;
  const std::function<bool()> others_rest_;
  LoopRounds rounds_;
  std::optional<wire::CloneOrder> next_order_;
  uint64_t id_ = 0;
  uint64_t pieces_sent_ = 0;
  uint64_t pieces_taken_ = 0;
  uint64_t expected_size_ = 0;
  bool holds_still_ = false;
  // The fiber is making calls in the variant's threads, and has to finish that.
  bool capturing_ = false;
  std::optional<absl::Status> outcome_;
  snapshot::State state_;
  std::optional<MemoryImage> memory_;
  std::unique_ptr<Fiber> fiber_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_SOURCE_H_
