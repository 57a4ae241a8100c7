// Which parts of a thread's state depend on which others, along one path through its code.

#ifndef MVX_MONITOR_TASK_DATA_FLOW_H_
#define MVX_MONITOR_TASK_DATA_FLOW_H_

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "agents/rewrite/instruction.h"
#include "kernel/layout.h"
#include "kernel/tracee.h"

namespace mvx {

// What one run of an instruction takes and gives.
struct Flow {
  uint64_t address = 0;
  RegisterSet reads = 0;
  RegisterSet writes = 0;
  // The registers that its addresses are made of.
  RegisterSet steers = 0;
  std::vector<Range> loads = {};
  std::vector<Range> stores = {};
  // What it takes decides where the thread goes on. For a conditional jump that is one of two ways.
  bool branches = false;
  uint64_t ways[2] = {};
};

// That of the thread's next instruction. Empty if it is of a kind that this does not follow.
std::optional<Flow> NextFlow(Tracee& tracee);

// A set of registers and bytes of memory.
struct Places {
  bool Touch(RegisterSet some_registers, std::span<const Range> ranges) const;
  void Set(RegisterSet some_registers, std::span<const Range> ranges, bool contained);
  bool operator==(const Places&) const = default;

  RegisterSet registers = 0;
  std::set<uint64_t> bytes;
};

// Adds to `varying` all that comes to depend on it, when `round` is run again and again. Returns
// the ways out that the branches which depend on it have not taken. Empty if an address does, or
// the target of a jump.
std::optional<std::set<uint64_t>> Spread(std::span<const Flow> round, Places& varying);

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_DATA_FLOW_H_
