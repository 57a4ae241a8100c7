#ifndef MVX_LEADER_LINK_HEALER_H_
#define MVX_LEADER_LINK_HEALER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "leader/link/join.h"
#include "leader/link/order.h"
#include "leader/link/roster.h"
#include "monitor/bell.h"

namespace mvx {

// Brings followers into a run that has begun: those that were lost, and those that an operator
// adds. It dials any number at a time, and lets one at a time join.
class Healer {
 public:
  // `start_afresh` sees to it that no later batch refers to an earlier one.
  Healer(Bell& bell, Roster& roster, const Join::Parts& parts, std::function<void()> start_afresh);

  OrderSlit order_slit() const { return orders_.Slit(); }

  // `verified` is the last batch on which the followers agree.
  void Serve(Clock::duration elapsed, uint64_t verified);
  // Whether Serve has something to do even if nobody rings the bell.
  bool busy() const { return !cases_.empty(); }
  void Relay(const RunMember& source, wire::SnapshotPiece& piece) {
    if (join_) join_->Relay(source, piece);
  }
  // The run is over.
  void Finish();

 private:
  struct Dialled {
    uint64_t id = 0;
    absl::StatusOr<std::unique_ptr<Channel>> channel;
  };
  // What is being done for one member that should be checking and is not.
  struct Case {
    Clock::time_point next_attempt;
    // The attempts that have failed, and those among them that have paused a source.
    int failures = 0;
    int pauses = 0;
    // The dialling that is under way, or 0.
    uint64_t dial = 0;
    // It waits for another's join to end, since `dialled_at`.
    std::unique_ptr<Channel> channel;
    Clock::time_point dialled_at;
    const RunMember* failed_source = nullptr;
    // The operators who wait, and the state to which a failure takes the member back. Without one
    // the run has not had that member before.
    std::vector<Order> orders;
    std::optional<RunMember::State> before = wire::FollowerReport::LOST;
  };

  void Obey(Order order);
  absl::StatusOr<RunMember*> Find(const std::string& follower, bool may_be_new);
  absl::Status Add(RunMember& member, Order& order);
  absl::Status Remove(RunMember& member);

  void NoticeLosses(Clock::time_point now);
  absl::StatusOr<RunMember*> ChooseSource(const RunMember* shunned) const;
  void Pursue(RunMember& member, Clock::time_point now);
  void Dial(RunMember& member);
  void OnDialled(Dialled dialled);
  void Begin(RunMember& member, RunMember& source, std::unique_ptr<Channel> channel);
  void ShowProgress(Clock::time_point now);
  void Succeed();
  // `costly` says that another attempt soon would trouble the program's clients.
  void Fail(RunMember& member, const std::string& cause, bool costly);
  void EndJoin(const std::string& reason);
  // Answers the member's orders, and ends its case.
  void Close(RunMember& member, const absl::Status& answer);

  Bell& bell_;
  Roster& roster_;
  const Join::Parts parts_;
  const std::function<void()> start_afresh_;
  Mailbox<Order> orders_;
  Mailbox<Dialled> dialled_;
  std::map<RunMember*, Case> cases_;
  // How often in a row each member has been lost soon after it had joined.
  std::map<const RunMember*, int> relapses_;
  std::optional<Join> join_;
  Clock::time_point join_began_;
  uint64_t last_id_ = 0;
  Clock::time_point next_progress_;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_HEALER_H_
