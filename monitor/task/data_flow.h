// What one instruction takes from a thread's state, and what it changes there.

#ifndef MVX_MONITOR_TASK_DATA_FLOW_H_
#define MVX_MONITOR_TASK_DATA_FLOW_H_

#include <sys/user.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "agents/rewrite/instruction.h"
#include "kernel/layout.h"

namespace mvx {

inline constexpr RegisterSet kStack = RegisterSet{1} << kStackPointer;

struct Flow {
  RegisterSet reads = 0;
  RegisterSet writes = 0;
  // The registers that its addresses are made of.
  RegisterSet steers = 0;
  std::vector<Range> loads;
  std::vector<Range> stores;
  // It replaces a whole vector register by what it reads, or clears it.
  bool moves_vector = false;
  // It may leave some of the flags as they are.
  bool keeps_some_flags = false;
  // It moves the stack pointer, which `writes` leaves out.
  bool uses_stack = false;
  // What it takes decides where the thread goes on.
  bool branches = false;
  // Where a conditional jump leads if it is taken; else 0.
  uint64_t target = 0;
};

// Empty if the instruction is of a kind that this does not follow.
std::optional<Flow> FlowOf(const cs_insn& instruction, const user_regs_struct& regs);

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_DATA_FLOW_H_
