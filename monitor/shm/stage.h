// Lets a stopped thread run a little code for its monitor. All of it is for the task's fiber.

#ifndef MVX_MONITOR_SHM_STAGE_H_
#define MVX_MONITOR_SHM_STAGE_H_

#include <csignal>
#include <cstdint>
#include <optional>
#include <string_view>

#include "agents/abi/shm/shared.h"
#include "monitor/memory/address_space.h"
#include "monitor/shm/memory.h"
#include "shm/access.h"

namespace mvx {

// The place where an instruction runs on a copy of its operand. Each copy has a page to itself
// between two holes, so the processor shows if an instruction does more than was expected.
struct Stage {
  explicit Stage(const Zone& zone)
      : code(zone.agent + SegmentTable::kOffset + PageUp(sizeof(SegmentTable))) {}

  uint64_t code;
  uint64_t readable = code + 2 * kPageSize;
  uint64_t writable = code + 4 * kPageSize;

  Range all() const { return {code, writable + 2 * kPageSize}; }
};

// Once for an address space, before its first segment.
void BuildStage(Task& task);

// One thread's use of it. A follower may check the accesses of several threads at once, as those of
// the leader's agent take no turn. So the holder must not wait for an event.
class StageUse {
 public:
  StageUse(Task& task, StageState& state);
  ~StageUse() { state_.taken = false; }
  StageUse(const StageUse&) = delete;
  StageUse& operator=(const StageUse&) = delete;

  void Put(uint64_t address, std::string_view bytes) const;
  // Runs `code` in the thread's context with the GS base at `copy`, and leaves the thread at the
  // instruction where it was. Returns its fault, if it has one.
  std::optional<siginfo_t> Run(std::string_view code, uint64_t copy) const;

 private:
  Task& task_;
  StageState& state_;
};

// Makes the access on the variant's memory at `real`, and sets its outcome. Returns its fault.
std::optional<siginfo_t> PerformInVariant(Task& task, Access& access, uint64_t real);

}  // namespace mvx

#endif  // MVX_MONITOR_SHM_STAGE_H_
