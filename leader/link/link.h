// The leader's side of the conversation with its followers: batches out, verdicts in.

#ifndef MVX_LEADER_LINK_LINK_H_
#define MVX_LEADER_LINK_LINK_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernel/cpu.h"
#include "leader/link/batch_schedule.h"
#include "leader/link/line.h"
#include "leader/link/options.h"
#include "leader/link/reply_grouping.h"
#include "leader/report/ledger.h"
#include "monitor/bell.h"
#include "monitor/memory/file_table.h"
#include "proto/repeats.h"
#include "proto/thread_id.h"
#include "proto/wire.pb.h"

namespace mvx {

class Link {
 public:
  // Adds what only the leader knows to the account of a divergence with follower number `index`.
  using Explainer = std::function<void(size_t index, wire::Mismatch& mismatch)>;

  // What all hosts can do. Variants are offered only the processor features that all have.
  struct Agreement {
    CpuModel cpu;
    bool faults_on_cpuid = false;
    bool takes_send_limits = true;
  };

  Link(Bell& bell, FileTable& files, const RunLedger& ledger, const LinkOptions& options,
       std::vector<FollowerLink> links, Explainer explain);

  // Sends each follower its Hello, and waits for all answers.
  absl::StatusOr<Agreement> Greet(const std::vector<wire::Hello>& hellos, Agreement own);

  void Add(ThreadId thread, wire::Event event, uint64_t cpu_ms = 0);
  void AddRecords(ThreadId thread, std::string records, uint64_t count, uint64_t cpu_ms);

  // The batch that will hold all that has been added.
  uint64_t open_batch() const { return verified_ + unverified_.size() + 1; }
  // Says that someone waits for all that has been added. Returns the batch that will hold it.
  uint64_t Demand();
  // Like Demand, but the batch may wait briefly so that more held outputs share its round trip.
  uint64_t DemandForOutputs();
  // The last batch that every follower still in the run has verified.
  uint64_t verified() const { return verified_; }
  bool lagging() const { return lag_ + open_size_ > options_.max_lag; }
  bool idle() const { return !HasOpenBatch() && !grouping_.deadline(); }
  BatchSchedule& schedule() { return schedule_; }
  // How long Flush may go uncalled, as long as the program may be making calls.
  Clock::duration Nap() const;

  // Handles what followers have said, and notices those that say nothing.
  void Receive();
  // Sends the open batch if someone waits for it, it is large, or an interval is over.
  void Flush();
  // How long Receive may go uncalled.
  Clock::duration patience() const { return timeout_ / 4; }

  // Shows the ledger's counts and each follower's progress on the metrics port, if there is one.
  void Publish() const;

  // Why the run must halt, once it must.
  std::optional<Report::Outcome> halt() const { return halt_; }
  // Ends the conversation, and fills in the report's account of it.
  void Finish(Report& report);

 private:
  struct Follower {
    FollowerReport report;
    // Null once the follower has left the run.
    std::unique_ptr<Line> line;
    uint64_t verified = 0;
    uint64_t bytes_sent = 0;
    Clock::duration silence = {};
    std::optional<wire::Welcome> welcome;
    bool wants_to_leave = false;
  };
  struct SentBatch {
    uint64_t events = 0;  // The events in this batch and all earlier ones.
    uint64_t size = 0;
    uint64_t offset = 0;  // The total size of all earlier batches.
    Clock::time_point opened_at;
  };

  bool HasOpenBatch() const { return !open_.chunks().empty() || open_.urgent() || has_outputs_; }
  wire::Chunk& NewChunk(ThreadId thread, size_t size, uint64_t cpu_ms);
  void Send();
  void Hear(size_t index);
  void Handle(size_t index, const std::string& bytes);
  void SendFile(Follower& follower, const std::string& sha256);
  void Diverge(size_t index, wire::Mismatch& mismatch);
  void OnLeaving(Follower& follower);
  // Returns false if the run cannot spare that follower at present.
  bool LetGo(Follower& follower);
  void Lose(Follower& follower, const std::string& cause, const std::string& remedy);
  void WarnIfUnprotected() const;
  void Advance();
  void ShowLag(const Follower& follower, FollowerReport& shown) const;

  Bell& bell_;
  FileTable& files_;
  const RunLedger& ledger_;
  const LinkOptions options_;
  const Clock::duration timeout_;
  Explainer explain_;
  std::vector<Follower> followers_;
  bool started_ = false;
  Clock::time_point last_receive_ = Clock::now();

  wire::Batch open_;
  uint64_t open_size_ = 0;
  Clock::time_point opened_at_;
  uint64_t events_ = 0;
  // Null unless every follower takes repeats.
  std::unique_ptr<RepeatRemover> repeats_;
  // Whether held outputs wait for the open batch.
  bool has_outputs_ = false;
  ReplyGrouping grouping_{bell_.page().replies_awaited};
  uint64_t flushed_size_ = 0;
  BatchSchedule schedule_{options_.calls_may_wait};
  // The batches after `verified_`.
  std::deque<SentBatch> unverified_;
  uint64_t verified_ = 0;
  uint64_t lag_ = 0;

  std::optional<Report::Outcome> halt_;
  std::string error_;
  std::optional<wire::Divergence> divergence_;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_LINK_H_
