// The leader's side of the conversation with its followers: batches out, verdicts in.

#ifndef MVX_LEADER_LINK_LINK_H_
#define MVX_LEADER_LINK_LINK_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "leader/link/agreement.h"
#include "leader/link/batch_log.h"
#include "leader/link/batch_schedule.h"
#include "leader/link/options.h"
#include "leader/link/reply_grouping.h"
#include "leader/link/roster.h"
#include "leader/report/ledger.h"
#include "monitor/bell.h"
#include "monitor/memory/file_table.h"
#include "proto/repeats.h"
#include "proto/thread_id.h"
#include "proto/wire.pb.h"

namespace mvx {

class Healer;

class Link {
 public:
  Link(Bell& bell, FileTable& files, const RunLedger& ledger, LinkOptions options,
       std::vector<FollowerLink> links, Roster::Explainer explain, Roster::Witness witness);
  ~Link();

  // Sends each follower its Hello, and waits for all answers.
  absl::StatusOr<Agreement> Greet(const std::vector<wire::Hello>& hellos, Agreement own);

  void Add(ThreadId thread, wire::Event event, uint64_t cpu_ms = 0);
  void AddRecords(ThreadId thread, std::string records, uint64_t count, uint64_t cpu_ms);

  // The batch that will hold all that has been added.
  uint64_t open_batch() const { return log_.last() + 1; }
  // Says that someone waits for all that has been added. Returns the batch that will hold it.
  uint64_t Demand();
  // Like Demand, but the batch may wait briefly so that more held outputs share its round trip.
  uint64_t DemandForOutputs();
  // Says that all that is added from now on may depend on the verdict on `batch`.
  void OrderAfter(uint64_t batch) { open_.set_after(std::max(open_.after(), batch)); }
  // The last batch that enough followers have verified: the quorum, or all that are checking.
  uint64_t verified() const { return verified_; }
  // The last one that all have, so that none can object to it any more.
  uint64_t settled() const { return log_.settled(); }
  Roster::Misses misses() const { return roster_.misses(); }
  bool lagging() const { return lag_ + open_size_ > options_.max_lag; }
  bool idle() const { return !HasOpenBatch() && !grouping_.deadline(); }
  // For the end of the run: whether it is worth waiting for a follower that is behind the quorum.
  bool AwaitsStragglers();

  BatchSchedule& schedule() { return schedule_; }
  // How long Flush may go uncalled, as long as the program may be making calls.
  Clock::duration Nap() const;

  // Handles what followers have said, notices those that say nothing, and brings in new ones.
  void Receive();
  // Sends the open batch if someone waits for it, it is large, or an interval is over.
  void Flush();
  // How long Receive may go uncalled.
  Clock::duration patience() const;
  // Shows the ledger's counts and each follower's progress, if anybody can look.
  void Publish();

  // Why the run must halt, once it must.
  std::optional<Report::Outcome> halt() const { return roster_.halt(); }
  // After that: waits briefly for the other followers to agree or disagree too, and announces it.
  void AwaitVotes();
  // Null until there is one.
  const wire::Divergence* divergence() const { return roster_.divergence(); }
  // Fills in the report's account of the conversation so far.
  void Show(Report& report);
  // Ends the conversation, and fills in the report's account of it.
  void Finish(Report& report);

 private:
  bool HasOpenBatch() const { return !open_.chunks().empty() || open_.urgent() || has_outputs_; }
  wire::Chunk& NewChunk(ThreadId thread, size_t size, uint64_t cpu_ms);
  void Send();
  void StartAfresh();
  void Advance();
  void ShowCounts(Report& report) const;
  void ShowLag(const RunMember& member, FollowerReport& shown) const;

  Bell& bell_;
  FileTable& files_;
  const RunLedger& ledger_;
  const LinkOptions options_;
  const Clock::duration timeout_;
  BatchLog log_{options_.past.events()};
  Roster roster_;
  Agreement agreement_;
  // Null until the run has started.
  std::unique_ptr<Healer> healer_;
  Clock::time_point last_receive_ = Clock::now();
  std::optional<Clock::time_point> ended_at_;

  wire::Batch open_;
  uint64_t open_size_ = 0;
  Clock::time_point opened_at_;
  uint64_t events_ = options_.past.events();
  uint64_t events_sent_ = events_;
  // Null unless every follower takes repeats.
  std::unique_ptr<RepeatRemover> repeats_;
  // Whether held outputs wait for the open batch.
  bool has_outputs_ = false;
  ReplyGrouping grouping_{bell_.page().replies_awaited};
  BatchSchedule schedule_{options_.calls_may_wait};

  uint64_t verified_ = 0;
  // The size of the batches that were sent after that one.
  uint64_t lag_ = 0;
  bool has_shown_divergence_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_LINK_H_
