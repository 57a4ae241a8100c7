// Limits on the values of registers that vary, such as an index after `and $255`.

#ifndef MVX_MONITOR_TASK_BOUNDS_H_
#define MVX_MONITOR_TASK_BOUNDS_H_

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>

#include "agents/rewrite/instruction.h"

namespace mvx {

class Bounds {
 public:
  // Both ends are included.
  struct Interval {
    uint64_t low = 0;
    uint64_t high = UINT64_MAX;
  };

  // Makes each register that is not among `varying` just what it is.
  void Fix(const user_regs_struct& regs, RegisterSet varying);
  // Takes an instruction that changes `written`.
  void Follow(const cs_insn& instruction, RegisterSet written);
  // Where the instruction's only memory operand can begin, if that is limited.
  std::optional<Interval> OfAddress(const cs_insn& instruction) const;

 private:
  Interval Of(const cs_x86_op& operand) const;
  Interval OfRegister(unsigned name) const;
  Interval OfResult(const cs_insn& instruction) const;

  std::array<Interval, kRegisters> registers_;
  uint64_t thread_pointer_ = 0;
};

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_BOUNDS_H_
