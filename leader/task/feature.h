#ifndef MVX_LEADER_TASK_FEATURE_H_
#define MVX_LEADER_TASK_FEATURE_H_

#include "absl/status/status.h"
#include "leader/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// Something that only some runs have, such as parallel threads. The event loop knows it only by
// these hooks, and a thread only by the parts that it gets in Attach.
class Feature {
 public:
  virtual ~Feature() = default;

  // Gives a new thread its part of the feature.
  virtual void Attach(LeaderTask& task) = 0;
  // Tells a follower of it.
  virtual void Describe(wire::Hello& /*hello*/) const {}
  // For the event loop, after it has handled what waitpid reports.
  virtual void Serve() {}
  // Adds to the account of a divergence.
  virtual void Explain(wire::Divergence& /*divergence*/) const {}
  // The program has ended, and was verified.
  virtual absl::Status Finish() { return absl::OkStatus(); }
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_FEATURE_H_
