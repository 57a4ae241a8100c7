#ifndef MVX_LEADER_TASK_FEATURE_H_
#define MVX_LEADER_TASK_FEATURE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "leader/link/finding.h"
#include "leader/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// Something that only some runs have, such as parallel threads. The event loop knows it only by
// these hooks, and a thread only by the parts that it gets in Attach.
class Feature {
 public:
  enum class Milestone : uint8_t {
    kStarted,  // The program has been executed.
    kForked,   // Its first process has exited with 0, and left others.
  };

  virtual ~Feature() = default;

  // Gives a new thread its part of the feature.
  virtual void Attach(LeaderTask& /*task*/) {}
  // Tells a follower of it.
  virtual void Describe(wire::Hello& /*hello*/) const {}
  virtual void OnMilestone(Milestone /*milestone*/) {}
  // For the event loop, after it has handled what waitpid reports.
  virtual void Serve() {}
  // A call that the leader alone makes is about to be made, as `real`. A result takes its place.
  virtual std::optional<int64_t> Answer(LeaderTask& /*task*/, const FileCall& /*call*/,
                                        const Call& /*real*/) {
    return std::nullopt;
  }
  // Adds to the account of a divergence.
  virtual void Explain(wire::Divergence& /*divergence*/) const {}
  // That divergence has taken effect, and has yet to be announced.
  virtual void OnFinding(const std::shared_ptr<Finding>& /*finding*/) {}
  // The run halts. The program's threads are stopped, and still have their memory and files.
  virtual void OnHalt(const RunBoundary& /*boundary*/) {}
  // The program has ended, and was verified.
  virtual absl::Status Finish() { return absl::OkStatus(); }
  // The program is gone, however the run has ended.
  virtual void OnEnd(const Report& /*report*/) {}
};

using Features = std::vector<std::shared_ptr<Feature>>;

}  // namespace mvx

#endif  // MVX_LEADER_TASK_FEATURE_H_
