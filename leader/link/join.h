#ifndef MVX_LEADER_LINK_JOIN_H_
#define MVX_LEADER_LINK_JOIN_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "leader/link/agreement.h"
#include "leader/link/batch_log.h"
#include "leader/link/member.h"
#include "leader/link/options.h"
#include "monitor/memory/file_table.h"

namespace mvx {

// One attempt to make a follower a copy of another, the *source*, and to let it catch up. The
// leader keeps no snapshot, and batches only at the very end, and nothing here can halt the run.
class Join {
 public:
  struct Parts {
    FileTable& files;
    const BatchLog& log;
    const LinkOptions& options;
    const Agreement& agreement;
  };

  // Greets the joiner, which must get every batch after the last one in the log. `id` is unique in
  // the run, and not 0.
  Join(const Parts& parts, uint64_t id, RunMember& joiner, RunMember& source);
  Join(const Join&) = delete;
  Join& operator=(const Join&) = delete;
  // Tells the source to stop, if it is at work.
  ~Join();

  RunMember& joiner() const { return joiner_; }
  const RunMember& source() const { return source_; }
  // Whether the source has been asked to pause for a snapshot.
  bool has_cost_a_pause() const { return stage_ != Stage::kGreeting; }

  void Relay(const RunMember& from, wire::SnapshotPiece& piece);
  // Returns whether the joiner has caught up with the others, which agree on batch `verified`. An
  // error has the cause and the remedy.
  absl::StatusOr<bool> Advance(Clock::duration elapsed, uint64_t verified);

 private:
  enum class Stage : uint8_t { kGreeting, kCopying, kRestoring, kCatchingUp };

  absl::Status Handle(const std::string& bytes);
  absl::Status OrderSnapshot(const wire::Welcome& welcome);
  absl::Status PassCredit(uint64_t taken);
  bool HasSource() const;
  absl::Status CheckLimits() const;
  absl::StatusOr<bool> HasCaughtUp(uint64_t verified);

  const Parts parts_;
  const uint64_t id_;
  RunMember& joiner_;
  RunMember& source_;
  // What is on its way from or to the source is lost in a cut.
  const uint64_t source_resumes_;
  Stage stage_ = Stage::kGreeting;
  absl::Status failure_;
  uint64_t pieces_relayed_ = 0;
  uint64_t pieces_taken_ = 0;
  // The time since the last piece, and that spent catching up.
  Clock::duration stalled_ = {};
  Clock::duration catching_up_ = {};
  // The last batch when the joiner first came close, which it and the others must verify before it
  // counts. Its line can send only later ones again after a cut. And a copy must have no vote on
  // what its source had checked already.
  std::optional<uint64_t> threshold_;
  // The joiner's lag at the last review, and when the next is due.
  uint64_t reviewed_lag_ = UINT64_MAX;
  Clock::duration next_review_ = {};
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_JOIN_H_
