#ifndef MVX_LEADER_LINK_FINDING_H_
#define MVX_LEADER_LINK_FINDING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "leader/link/line.h"
#include "proto/thread_id.h"
#include "proto/wire.pb.h"

namespace mvx {

// A follower that has disagreed, and keeps its variant in case it is asked for a core. It is
// dismissed with this object.
class CoreOffer {
 public:
  explicit CoreOffer(std::unique_ptr<Line> line) : line_(std::move(line)) {}
  CoreOffer(const CoreOffer&) = delete;
  CoreOffer& operator=(const CoreOffer&) = delete;
  ~CoreOffer() { line_->Dismiss(""); }

  // Returns the pieces that have arrived, and asks for more. The first call asks for the core.
  absl::StatusOr<std::vector<wire::CorePiece>> Take();

 private:
  const std::unique_ptr<Line> line_;
  std::optional<uint64_t> taken_;
};

// One follower's objection.
struct Finding {
  wire::Divergence divergence;
  // Where in the stream. Followers of the first release name only the thread.
  ThreadId thread = {};
  std::optional<uint64_t> position;
  uint64_t batch = 0;
  Clock::time_point since = Clock::now();
  // Null unless the follower has one.
  std::unique_ptr<CoreOffer> core;
  // It has stopped the program.
  bool halts = false;
  // The log has it, with the followers that have agreed with the leader.
  bool announced = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_FINDING_H_
