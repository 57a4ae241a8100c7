// The call that a resting thread is in. Its plan is full of indices that the marshaller trusts, so
// it does not cross. The joiner makes it anew, from the memory that the source's plan had read.

#ifndef MVX_FOLLOWER_CLONE_PLANS_H_
#define MVX_FOLLOWER_CLONE_PLANS_H_

#include "absl/status/statusor.h"
#include "follower/task/task.h"
#include "proto/snapshot.pb.h"

namespace mvx {

void SaveCall(const Call& call, const ThreadState& state, snapshot::Call& saved);
// Sets the task's step, flags and plan.
absl::StatusOr<Call> RestoreCall(FollowerTask& task, const snapshot::Call& saved);

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_PLANS_H_
