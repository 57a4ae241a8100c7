#ifndef MVX_FOLLOWER_CLONE_JOINER_H_
#define MVX_FOLLOWER_CLONE_JOINER_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "agents/embedded.h"
#include "base/fiber/fiber.h"
#include "follower/clone/parts.h"
#include "follower/clone/rebuild.h"

namespace mvx {

// A follower's way into a run that has begun: it takes the pieces of a snapshot, and builds its
// variant from them. A failure ends this follower's run.
class Joiner {
 public:
  // `start` is called once the source's agent is in use, and `on_done` when the variant runs.
  Joiner(const CloneParts& parts, Rebuild::Starter start, std::function<void()> on_done);

  // Fails if the leader sends more than it may.
  absl::Status Take(wire::SnapshotPiece& piece);
  // Tells the leader how many pieces have been used, which also shows that this follower is alive.
  void SayProgress() const;
  // Whether the variant runs.
  bool done() const { return done_; }
  // Ends the work, which must happen before any task is destroyed.
  void Stop() { fiber_ = nullptr; }

 private:
  absl::Status Work();
  // For the fiber.
  absl::StatusOr<snapshot::Piece> NextPiece();
  absl::Status ReadState(snapshot::State& state);

  const CloneParts parts_;
  const Rebuild::Starter start_;
  std::deque<wire::SnapshotPiece> pieces_;
  uint64_t taken_ = 0;
  bool has_last_ = false;
  bool done_ = false;
  std::optional<BorrowedAgent> agent_;
  std::unique_ptr<Fiber> fiber_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_JOINER_H_
