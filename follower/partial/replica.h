// In a partial run, the one thread of a follower's process plays whichever of the leader's threads
// is inside a gate. In between it is stopped. proto/partial.proto describes the events.

#ifndef MVX_FOLLOWER_PARTIAL_REPLICA_H_
#define MVX_FOLLOWER_PARTIAL_REPLICA_H_

#include <sys/user.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "follower/task/task.h"
#include "kernel/page_io.h"
#include "monitor/partial/traps.h"
#include "monitor/partial/words.h"

namespace mvx {

// All members run on the task's fiber.
class Replica : public FollowerScope {
 public:
  explicit Replica(FollowerTask& task) : task_(task) {}

  // Waits until the leader enters a gate, and brings the thread there.
  Phase BeforeResume(int signal) override;
  bool OnStop(Stop stop) override;
  bool LeavesAt(wire::GateLeave::Place place) override;
  void Explain(wire::Mismatch& mismatch,
               const std::function<std::string(uint64_t)>& describe) const override;

 private:
  // What a thread of the leader's had when it last left.
  struct Context {
    user_regs_struct regs = {};
    std::string extended;
  };

  const wire::PartialEvent& NextEvent() { return task_.AwaitEvent().partial(); }

  WordMerger Merger();
  void Migrate(const wire::Migration& migration);
  void Enter(const wire::GateEnter& enter);
  void SetSignalState(const wire::GateEnter& enter);
  void SetRegisters(const wire::GateEnter& enter);
  void SetReturns(const wire::GateEnter& enter);

  bool StandsAt(uint64_t instruction, uint64_t stack_pointer);
  void OnTrap(uint64_t address);
  void CheckResult(const wire::GateLeave& leave);
  void SetTraps(const google::protobuf::RepeatedField<uint64_t>& leaders);

  FollowerTask& task_;
  std::optional<PageIo> io_;
  Traps traps_;
  bool inside_ = false;
  uint64_t guard_ = 0;

  // The leader's thread, and its context.
  uint64_t thread_ = 0;
  uint32_t context_ = 0;
  std::map<uint32_t, Context> contexts_;

  // For reports: the pointers that have arrived untranslated, the latest first, and where the
  // thread has just faulted.
  std::deque<uint64_t> missing_;
  std::optional<uint64_t> fault_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_PARTIAL_REPLICA_H_
