#ifndef MVX_FOLLOWER_FOLLOWER_H_
#define MVX_FOLLOWER_FOLLOWER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/fiber/fiber.h"
#include "follower/link/stream.h"
#include "follower/memory/file_cache.h"
#include "follower/run.h"
#include "follower/shm/mappings.h"
#include "follower/task/task.h"
#include "monitor/monitor.h"
#include "proto/repeats.h"
#include "proto/transport/channel.h"
#include "proto/wire.pb.h"

namespace mvx {

// A follower's monitor: one run, from the leader's greeting to its end.
class Follower : public Monitor {
 public:
  Follower(std::unique_ptr<Bell> bell, std::unique_ptr<Channel> leader, FileCache& cache);

  FollowOutcome Run();

  // For its tasks.

  const wire::Hello& hello() const { return hello_; }
  // Events of a thread may arrive before this variant has created it.
  Stream& StreamOf(ThreadId id) { return streams_[id]; }
  // Makes the task of a thread that has just been created, with the parts that the run calls for.
  FollowerTask& AddThread(ThreadId id, pid_t tid);
  // False if the leader has used that id before.
  bool ClaimThreadId(ThreadId id) const { return id > ThreadId::kFirst && !tasks().contains(id); }
  FollowerSources& segments() { return segments_; }
  void NoteTurn(const std::shared_ptr<TurnGroup>& group);
  // For a fiber: the file, from the cache or else from the leader.
  absl::StatusOr<std::shared_ptr<const MappedFile>> Fetch(const wire::File& file);
  void Diverge(wire::Mismatch mismatch);

 private:
  bool running() const { return !failure() && !mismatch_ && !ended_; }
  void Send(const wire::FollowerMessage& message);
  void Receive();
  void Handle(wire::LeaderMessage& message);
  absl::Status Start(const wire::Hello& hello);
  // Starts a sandbox, whose stream begins with an `exec` event.
  absl::Status BeginProcess(ThreadId id);
  void Distribute(wire::Batch& batch);
  void Store(const wire::FileContent& file);
  void Sync(Stream& stream);
  uint64_t SyncStreams();
  void Acknowledge(uint64_t verified);
  void FollowRunStream();
  void Kill(const wire::Killed& killed);
  void SkipTurn(const wire::SkippedTurn& skipped);
  void Forget(Task& task);

  void OnDeath(Task& task, int status) override;
  void OnExec(Task& task) override;

  FileCache& cache_;
  Mailbox<std::variant<std::string, absl::Status>> inbox_;
  std::unique_ptr<Channel> leader_;
  wire::Hello hello_;
  bool started_ = false;
  // Set when the leader has said goodbye or vanished.
  std::optional<absl::Status> ended_;
  std::optional<wire::Mismatch> mismatch_;

  RepeatRestorer repeats_;
  std::map<ThreadId, Stream> streams_;
  absl::flat_hash_map<uint64_t, std::weak_ptr<TurnGroup>> turns_;
  FollowerSources segments_;
  std::unique_ptr<Fiber> run_stream_;
  // The name of each file that has been asked for, by its hash.
  std::map<std::string, std::string> requested_;

  // Batches: the last received, the last urgent one, the last to be answered as soon as it is
  // verified, and the last that the leader knows verified.
  uint64_t received_ = 0;
  uint64_t demanded_ = 0;
  uint64_t prompt_ = 0;
  uint64_t acknowledged_ = 0;
  Clock::time_point last_batch_;
  Clock::time_point last_verdict_;
  // The bytes of all unverified events.
  uint64_t backlog_ = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_FOLLOWER_H_
