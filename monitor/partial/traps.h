#ifndef MVX_MONITOR_PARTIAL_TRAPS_H_
#define MVX_MONITOR_PARTIAL_TRAPS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "kernel/layout.h"
#include "kernel/page_io.h"
#include "monitor/task/task.h"

namespace mvx {

// The size of a mark of mvx.h.
inline constexpr uint64_t kGateMarkSize = 7;

// The int3 instructions that a monitor has put into one address space. Each `task` is a stopped
// thread of it, on its own fiber.
class Traps {
 public:
  // False if there is no code at `address`.
  bool Arm(Task& task, uint64_t address);
  void Lift(Task& task, uint64_t address);
  std::vector<uint64_t> Armed() const;

  // The trap that has stopped the thread with `info`, if any. The thread is put back onto it.
  std::optional<uint64_t> Identify(Task& task, const siginfo_t& info) const;
  // Runs the instruction under the trap on which the thread stands. No other thread may run.
  void StepOver(Task& task);

  // Whether there is, or was, a trap in `range`.
  bool Touches(Range range) const;
  // The code there has been replaced.
  void Forget(Range range);
  // Takes the traps out of a copy of a page.
  void RemoveFrom(uint64_t address, PageWords& page) const;

 private:
  // The byte under each trap, while it is armed. A lifted one stays known, since a thread may have
  // met it just before.
  std::map<uint64_t, std::optional<char>> traps_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_PARTIAL_TRAPS_H_
