#ifndef MVX_LEADER_LINK_MEMBER_H_
#define MVX_LEADER_LINK_MEMBER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/clock.h"
#include "leader/link/batch_log.h"
#include "leader/link/line.h"
#include "leader/link/options.h"
#include "monitor/memory/file_table.h"
#include "proto/wire.pb.h"

namespace mvx {

// One follower of a run, however often it leaves and joins.
class RunMember {
 public:
  using State = wire::FollowerReport::State;

  // The link's channel is not used. Its counts go on from those in `past`.
  RunMember(const FollowerLink& link, const wire::Report& past);

  const std::string& address() const { return report_.address(); }
  const FollowerLink& way() const { return way_; }
  bool Is(State state) const { return report_.state() == state; }

  const wire::FollowerReport& report() const { return report_; }
  wire::FollowerReport& Edit() {
    edited_ = true;
    return report_;
  }
  // Whether the report has changed since the last call, in more than ShowProgress copies.
  bool TakeEdited() { return std::exchange(edited_, false); }
  void ShowProgress(wire::FollowerReport& shown) const;

  // Begins a conversation, in which all up to batch `verified` counts as done.
  void Connect(Bell& bell, std::unique_ptr<Channel> channel, uint64_t verified);
  // It counts from now on.
  void BeginChecking();
  // Ends the conversation with a word, which the follower logs if there is a `reason`.
  void Dismiss(const std::string& reason = "");
  void MarkLost(const std::string& cause);

  // These need a line.
  std::vector<Line::Incoming> Hear(Clock::duration elapsed);
  void Send(const wire::LeaderMessage& message);
  void SendBatch(uint64_t number, const Channel::Message& batch);
  absl::Status SendFile(FileTable& files, const std::string& sha256);
  // Signs its account of a divergence, and strikes out what only the leader may say.
  wire::Divergence& Vet(wire::Mismatch& mismatch) const;
  // False if no follower could have given that verdict.
  bool TakeVerdict(uint64_t batch, const BatchLog& log);
  uint64_t verified() const { return verified_; }
  Clock::duration silence() const { return silence_; }
  // Whether it has been heard from lately, given --follower-timeout.
  bool IsConnected(Clock::duration timeout) const;

  // Null unless the follower is joining or checking.
  std::unique_ptr<Line> line;
  // With the layout of its variant.
  wire::Hello hello;
  std::optional<wire::Welcome> welcome;
  bool wants_to_leave = false;
  // A quorum has outvoted it. Until its replacement has failed, that is no reason to halt.
  bool is_being_replaced = false;

 private:
  const FollowerLink way_;
  wire::FollowerReport report_;
  bool edited_ = true;
  uint64_t verified_ = 0;
  Clock::duration silence_ = {};
};

// A follower's account of its own failure, fit for a log.
std::string Complaint(const std::string& text);
// A cause without its remedy and its full stop.
std::string FirstLine(const std::string& text);
// Why a line has ended.
std::string CauseOfEnd(const absl::Status& reason);
// `cause` with a full stop, and then `remedy` unless the cause has its own.
std::string WithRemedy(std::string cause, const std::string& remedy);

}  // namespace mvx

#endif  // MVX_LEADER_LINK_MEMBER_H_
