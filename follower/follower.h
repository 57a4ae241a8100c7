#ifndef MVX_FOLLOWER_FOLLOWER_H_
#define MVX_FOLLOWER_FOLLOWER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "follower/clone/joiner.h"
#include "follower/clone/source.h"
#include "follower/link/leader_line.h"
#include "follower/link/streams.h"
#include "follower/memory/file_fetcher.h"
#include "follower/run_stream.h"
#include "follower/task/task.h"
#include "monitor/monitor.h"
#include "proto/transport/channel.h"
#include "proto/wire.pb.h"

namespace mvx {

struct FollowOutcome {
  // Not OK if this follower failed or the leader vanished.
  absl::Status status;
  std::optional<wire::Divergence> divergence;
  // Why the leader has sent this follower away, if it has and said so.
  std::string dismissal = {};
};

// Follows one run to its end, over a channel that has not been started. It takes over SIGCHLD and
// all children, so a process follows one run only.
FollowOutcome FollowRun(std::unique_ptr<Channel> leader, FileCache& cache, RunHost host = {});

// A follower's monitor: one run, from the leader's greeting to its end.
class Follower : public Monitor, public FollowerTask::Owner {
 public:
  Follower(std::unique_ptr<Bell> bell, std::unique_ptr<Channel> leader, FileCache& cache,
           RunHost host);

  FollowOutcome Run();

 private:
  bool running() const { return !failure() && !mismatch_ && !ended_; }
  bool is_joining() const { return joiner_ && !joiner_->done(); }
  void Send(const wire::FollowerMessage& message);
  void Request(const std::string& sha256);
  void Receive();
  void SayWhatHasArrived();
  void OnCut();
  void Resume();
  // Waits for the leader's answer to `mismatch`. Returns it if that is credit for a core.
  std::optional<uint64_t> Insist(const wire::FollowerMessage& mismatch);
  void OfferCore(const wire::FollowerMessage& mismatch);
  void AskToLeave();
  absl::Status Handle(wire::LeaderMessage& message);
  absl::Status Start(const wire::Hello& hello);
  // Starts a sandbox, whose stream begins with an `exec` event.
  absl::Status BeginProcess(ThreadId id);
  // The same without a fiber.
  absl::StatusOr<FollowerTask*> StartProcess(ThreadId id);
  absl::Status Distribute(wire::Batch& batch);
  uint64_t SyncStreams();
  void Acknowledge(uint64_t verified);
  void FollowRunStream();
  void Forget(Task& task);

  bool IsUnused(ThreadId id) const override { return id > ThreadId::kFirst && Find(id) == nullptr; }
  FollowerTask& AddThread(ThreadId id, pid_t tid) override;
  void OnTurnGroup(const std::shared_ptr<TurnGroup>& group) override {
    run_stream_.OnTurnGroup(group);
  }
  bool holds_still() const override { return source_.holds_still(); }
  void OnDivergence(wire::Mismatch mismatch) override;
  void OnMissedMeeting(uint64_t batch, bool for_residue) override;
  FileFetcher& fetcher() override { return fetcher_; }
  FollowerSharedMemory& shared_memory() override { return *shared_memory_; }
  void OnDeath(Task& task, int status) override;
  void OnExec(Task& task) override;

  FileFetcher fetcher_;
  std::unique_ptr<FollowerSharedMemory> shared_memory_;
  const std::function<void(const std::string&)> on_greeting_;
  const std::function<void(const wire::Divergence&)> on_divergence_;
  LeaderLine leader_;
  wire::Hello hello_;
  bool started_ = false;
  bool draining_ = false;
  // Set when the leader has said goodbye or vanished.
  std::optional<absl::Status> ended_;
  std::string dismissal_;
  std::optional<wire::Mismatch> mismatch_;

  Streams streams_{[this](ThreadId id) {
    Task* task = Find(id);
    if (task == nullptr) return;
    task->Wake();
    Expect(task->tracee().tid());
  }};
  RunStream run_stream_{*this, *this};
  const CloneParts clone_parts_ = {*this, *this, streams_, std::bind_front(&Follower::Send, this)};
  CloneSource source_;
  // Absent if this follower was there from the start.
  std::optional<Joiner> joiner_;

  // Batches: the last urgent one, the last to be answered as soon as it is
  // verified, and the last that the leader knows verified.
  uint64_t demanded_ = 0;
  uint64_t prompt_ = 0;
  uint64_t acknowledged_ = 0;
  // See wire::Verdict.
  uint64_t missed_ = 0;
  uint64_t residue_ = 0;
  Clock::time_point last_batch_;
  Clock::time_point last_verdict_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_FOLLOWER_H_
