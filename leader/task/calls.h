#ifndef MVX_LEADER_TASK_CALLS_H_
#define MVX_LEADER_TASK_CALLS_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "leader/task/exec.h"
#include "leader/task/io_call.h"
#include "leader/task/memory_call.h"
#include "leader/task/spawn.h"

namespace mvx {

// Gives each call to the part that its row names.
class Calls : public CallHandler {
 public:
  Calls(IoCalls io, MemoryCalls memory, Spawner spawner, ProgramLoader loader)
      : io_(io), memory_(memory), spawner_(std::move(spawner)), loader_(loader) {}

  void Handle(LeaderTask& task, RemoteCall& call) override;
  wire::Exec PrepareNewProgram(LeaderTask& task) override { return loader_.Load(task); }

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
