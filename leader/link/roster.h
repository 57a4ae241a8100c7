#ifndef MVX_LEADER_LINK_ROSTER_H_
#define MVX_LEADER_LINK_ROSTER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "leader/link/agreement.h"
#include "leader/link/batch_log.h"
#include "leader/link/finding.h"
#include "leader/link/member.h"
#include "leader/link/options.h"
#include "monitor/bell.h"
#include "monitor/memory/file_table.h"

namespace mvx {

// The followers of a run. It hears those that are checking, and decides what is verified, who has
// to leave and when the run must halt. Bringing followers in is the work of healer.h.
class Roster {
 public:
  // Adds what only the leader knows to the account of a divergence with the follower that got
  // `hello`.
  using Explainer = std::function<void(const wire::Hello& hello, wire::Mismatch& mismatch)>;
  // Hears of each objection as it takes effect.
  using Witness = std::function<void(const std::shared_ptr<Finding>&)>;
  using PieceTaker = std::function<void(RunMember& source, wire::SnapshotPiece& piece)>;

  Roster(Bell& bell, FileTable& files, const BatchLog& log, const LinkOptions& options,
         std::vector<FollowerLink> links, Explainer explain, Witness witness,
         PieceTaker take_piece);

  std::list<RunMember>& members() { return members_; }

  // The start of a run: one Hello for each member, then Receive until all have answered.
  void Greet(const std::vector<wire::Hello>& hellos);
  bool has_all_answers() const;
  absl::StatusOr<Agreement> Start(Agreement own);

  // Handles what followers have said in the time that has `elapsed`, or failed to say.
  void Receive(Clock::duration elapsed);
  // The last batch on which enough followers agree. It falls when a follower joins.
  uint64_t Agreed() const;
  // Whether all that are checking have verified `batch`, as a quorum need not wait for all.
  bool AllHaveVerified(uint64_t batch) const;
  // The last batches with the offer of a meeting that any follower has missed: see wire::Verdict.
  struct Misses {
    uint64_t last = 0;
    uint64_t residue = 0;
  };
  Misses misses() const { return misses_; }

  // An operator's wish, for a member that is checking.
  absl::Status Remove(RunMember& member);
  // No replacement for an outvoted member is in sight.
  void GiveUpOn(RunMember& member, const std::string& cause);

  std::optional<wire::Report::Outcome> halt() const { return halt_; }
  const std::string& error() const { return error_; }
  // The first that was not outvoted, or null.
  const wire::Divergence* divergence() const {
    return first_ != nullptr ? &first_->divergence : nullptr;
  }
  // Whether the announcement of a divergence waits for the other followers to get that far.
  bool awaits_votes() const { return !unannounced_.empty(); }
  // Ends the conversations, and fills in the report's account of them.
  void Finish(uint64_t verified, wire::Report& report);

 private:
  // A follower has disagreed, and the others have yet to show whether they do too. It keeps its
  // vote meanwhile.
  struct Dissent {
    RunMember* member = nullptr;
    std::shared_ptr<Finding> finding;
    // The event in question is in this batch or an earlier one, whatever the follower claims.
    uint64_t batch = 0;
  };

  void Handle(RunMember& member, const std::string& bytes);
  void Watch(RunMember& member);

  void Disagree(RunMember& member, wire::Mismatch& mismatch);
  void SettleDissents();
  void Diverge(const Dissent& dissent);
  void Outvote(const Dissent& dissent);
  // Returns whether all that are checking have agreed.
  bool NoteWhoAgreed(Finding& finding) const;
  void Announce(bool at_once);

  size_t CountChecking(const std::function<bool(const RunMember&)>& test) const;
  bool CanSpare(const RunMember& member) const;
  void OnLeaving(RunMember& member);
  // Returns false if the run cannot spare that follower at present.
  bool LetGo(RunMember& member);
  void Lose(RunMember& member, const std::string& cause);
  void HaltIfTooFew(const RunMember& member, const std::string& cause);
  void WarnIfUnprotected() const;

  FileTable& files_;
  const BatchLog& log_;
  const LinkOptions& options_;
  const Clock::duration timeout_;
  const Explainer explain_;
  const Witness witness_;
  const PieceTaker take_piece_;
  std::list<RunMember> members_;
  std::vector<Dissent> dissents_;
  bool started_ = false;
  Misses misses_;

  std::optional<wire::Report::Outcome> halt_;
  // Nothing more counts as verified once a follower that the run needs has left it.
  uint64_t ceiling_ = UINT64_MAX;
  std::string error_;
  std::shared_ptr<Finding> first_;
  std::vector<std::shared_ptr<Finding>> unannounced_;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_ROSTER_H_
