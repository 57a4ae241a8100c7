#ifndef MVX_LEADER_TASK_CALLS_H_
#define MVX_LEADER_TASK_CALLS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "leader/task/feature.h"
#include "leader/task/task.h"

namespace mvx {

// Handles the calls that the leader alone makes.
struct IoCalls {
  void Handle(LeaderTask& task, RemoteCall& call) const;
  std::optional<int64_t> AskFeatures(LeaderTask& task, RemoteCall& call) const;

  Lockstep& lockstep;
  RunOutputs& outputs;
  RunLedger& ledger;
  LeaderSharedMemory& shared_memory;
  const Features& features;
};

struct MemoryCalls {
  // Makes a call that maps, remaps or changes memory, and returns its result. `result` gets what
  // followers need to repeat it.
  int64_t Make(LeaderTask& task, const MemoryCall& requested, wire::Result& result) const;

  const Mapper& mapper;
  Instrumenter& instrumenter;
  LeaderSharedMemory& shared_memory;
};

struct Spawner {
  // Makes a call that creates a thread or process, and begins to monitor the child. Returns the
  // call's result.
  int64_t Spawn(LeaderTask& task, const Call& call) const;

  // Makes the task of a thread that has just been created.
  std::function<LeaderTask&(pid_t)> add_thread;
  Numbering& numbering;
  Instrumenter& instrumenter;
  RunLedger& ledger;
};

// Setting up a new program takes four descriptors from its table. Without them exec has to fail.
bool HasDescriptorsForExec(LeaderTask& task);

struct ProgramLoader {
  // Installs the agent in a new program, moves the images into the leader's window and replaces
  // the vDSO. Returns what a follower needs to build the same.
  wire::Exec Load(LeaderTask& task) const;

  Numbering& numbering;
  const Mapper& mapper;
  Instrumenter& instrumenter;
  RunLedger& ledger;
  LoaderPatches& loader_patches;
};

// Gives each call to the part that its row names.
class Calls : public CallHandler {
 public:
  Calls(IoCalls io, MemoryCalls memory, Spawner spawner, ProgramLoader loader)
      : io_(io), memory_(memory), spawner_(std::move(spawner)), loader_(loader) {}

  void Handle(LeaderTask& task, RemoteCall& call) override;
  std::optional<int64_t> AskFeatures(LeaderTask& task, RemoteCall& call) override {
    return io_.AskFeatures(task, call);
  }
  wire::Exec PrepareNewProgram(LeaderTask& task) override { return loader_.Load(task); }
  std::optional<wire::Mapping> ExtendSnapshot(LeaderTask& task, uint64_t address) override;

 private:
  // These two return nothing if the thread now runs a new program.
  std::optional<int64_t> Perform(LeaderTask& task, RemoteCall& remote, wire::Result& result);
  std::optional<int64_t> SpawnOrExec(LeaderTask& task, RemoteCall& remote);

  const IoCalls io_;
  const MemoryCalls memory_;
  const Spawner spawner_;
  const ProgramLoader loader_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_CALLS_H_
