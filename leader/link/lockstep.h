#ifndef MVX_LEADER_LINK_LOCKSTEP_H_
#define MVX_LEADER_LINK_LOCKSTEP_H_

#include <cstdint>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernel/syscalls/row.h"
#include "leader/link/link.h"
#include "leader/report/ledger.h"

namespace mvx {

// The ways in which a fiber waits for the followers.
class Lockstep {
 public:
  // `drain` moves all that the agents have published to the open batch. `exemption` is the value of
  // --temporal-exemption.
  Lockstep(Link& link, RunLedger& ledger, double exemption, std::function<void()> drain)
      : link_(link), ledger_(ledger), exemption_(exemption), drain_(std::move(drain)) {}

  // Asks for a verdict on all that any thread has published. Returns the batch that will hold it.
  uint64_t Demand() {
    drain_();
    return link_.Demand();
  }
  // The last verified batch whose held outputs have been offered to their files. Waits end only
  // then, so that no call overtakes those outputs.
  uint64_t released() const { return released_; }
  void Release(uint64_t batch) { released_ = batch; }

  // Waits while the followers are more than --max-lag behind.
  void AwaitRoom();
  // Waits until every stream is verified up to now.
  void AwaitFollowers();
  // The same before a call, which it counts. Given the call's `row`, it may exempt the call.
  void AwaitApproval(const Syscall* row = nullptr);

 private:
  Link& link_;
  RunLedger& ledger_;
  const double exemption_;
  const std::function<void()> drain_;
  uint64_t released_ = 0;
  absl::flat_hash_map<const Syscall*, uint32_t> approvals_;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_LOCKSTEP_H_
