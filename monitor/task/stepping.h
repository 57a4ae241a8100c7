// Single steps, by which the monitors find out what a loop does.

#ifndef MVX_MONITOR_TASK_STEPPING_H_
#define MVX_MONITOR_TASK_STEPPING_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "agents/rewrite/instruction.h"
#include "monitor/task/task.h"

namespace mvx {

// Runs `steps`, during which no signal reaches the interrupted thread.
void WhileStepping(Task& task, absl::FunctionRef<void()> steps);

// Runs one instruction. Fails at a fault, which happens again when the thread goes on.
bool StepOnce(Tracee& tracee);

// The thread's next instruction, as Disassemble returns it. Null if it must not be stepped.
const cs_insn* NextToStep(Tracee& tracee, bool allows_pushf);

// Where a memory operand of that instruction leads, if the general registers say.
std::optional<uint64_t> AddressOf(const cs_x86_op& operand, const cs_insn& instruction,
                                  user_regs_struct regs);

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_STEPPING_H_
