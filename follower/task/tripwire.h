#ifndef MVX_FOLLOWER_TASK_TRIPWIRE_H_
#define MVX_FOLLOWER_TASK_TRIPWIRE_H_

#include <csignal>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "agents/rewrite/tripwire.h"
#include "monitor/task/task.h"

namespace mvx {

// The patch of agents/rewrite/tripwire.h, in the variant of a thread that has the turn. All of this
// is for the task's fiber, while the thread is stopped.
class Tripwire {
 public:
  Tripwire(Task& task, uint64_t address) : task_(task), address_(address) {}

  // Fails if the code cannot be moved, or has no room within reach. Else Remove has to follow. Code
  // that the program can write is patched only while it begins with `leaders`, and writes to it
  // fault.
  bool Install(std::string_view leaders);
  void Remove();
  // If `fault` is such a write: lets the thread make it, once it has left the tripwire.
  bool LetWrite(const siginfo_t& fault);

  // At first it has none. Each new one is tested first, and the oldest may be dropped.
  void Require(const TripCondition& condition);

  // Whether the tripwire has raised `fault`.
  bool HasRaised(const siginfo_t& fault) const;
  // The thread's registers become those that it would have without the tripwire.
  void Leave();
  // Lets it go on from there, even if it is within the jump. At the address itself, it passes.
  void Enter();

 private:
  bool is_armed() const { return !written_.bytes.empty(); }
  bool MapRoom();
  void Insist(bool has_worked);
  void Protect(int protection);
  void Arm();
  void Disarm();
  bool WriteCode();
  Range code() const { return {room_.start, scratch()}; }
  uint64_t scratch() const { return room_.end - kPageSize; }

  Task& task_;
  const uint64_t address_;
  std::string replaced_;
  std::vector<Instruction> window_;
  std::vector<TripCondition> conditions_;
  std::string leaders_;
  // The program's own, with their protection.
  Range pages_;
  int protection_ = 0;
  Range room_;
  uint64_t start_ = 0;
  TripwireCode written_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_TRIPWIRE_H_
