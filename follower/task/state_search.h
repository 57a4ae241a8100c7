#ifndef MVX_FOLLOWER_TASK_STATE_SEARCH_H_
#define MVX_FOLLOWER_TASK_STATE_SEARCH_H_

#include <cstdint>

#include "absl/time/time.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

enum class Arrival : uint8_t {
  kMissed,
  // It has stopped where only words differ that have not changed lately. Only at an offer.
  kResidue,
  kArrived,
};

// Runs the interrupted thread until it is in the state of `meeting`, which it may be already. Fails
// if it has come to a call or a fault first, which it will then meet again, or if an interruption
// finds that it has used more processor time than `patience`.
Arrival RunToState(Task& task, const wire::Meeting& meeting, absl::Duration patience);

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_STATE_SEARCH_H_
