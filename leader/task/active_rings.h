#ifndef MVX_LEADER_TASK_ACTIVE_RINGS_H_
#define MVX_LEADER_TASK_ACTIVE_RINGS_H_

#include <cstdint>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "agents/abi/shared.h"
#include "proto/thread_id.h"

namespace mvx {

// Knows which threads' rings may have news, so that those of waiting threads cost nothing.
class ActiveRings {
 public:
  explicit ActiveRings(RunPage& page) : page_(page) {}

  // For AgentPolicy::ring_bit. Threads may share one.
  static uint16_t BitOf(ThreadId thread) {
    return static_cast<uint64_t>(thread) % RunPage::kRingBits;
  }

  void Activate(ThreadId thread);
  void Forget(ThreadId thread);
  // Calls `drain` for each active ring. If that returns false, the ring rests until it is activated
  // or its agent sets its bit.
  void Visit(absl::FunctionRef<bool(ThreadId)> drain);

 private:
  using Key = std::pair<uint16_t, ThreadId>;

  void ActivateWoken();

  RunPage& page_;
  std::set<Key> active_;
  std::set<Key> resting_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_ACTIVE_RINGS_H_
