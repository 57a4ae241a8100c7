// Patches to code that has been running. A thread may then stand at any instruction that the jump
// covers, or come back there from a signal handler. All of this is for a task's fiber.

#ifndef MVX_MONITOR_PATCHING_LATE_PATCHES_H_
#define MVX_MONITOR_PATCHING_LATE_PATCHES_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace mvx {

class Task;

// Whether the jump in `bytes` is such a patch: a redirect leads from its own address.
bool IsLateJump(Task& task, uint64_t address, std::string_view bytes);

// Writes it, once no thread can run into its middle.
void WriteLateJump(Task& task, uint64_t address, std::string_view bytes);

// Moves a thread that is about to go on out of the middle of a jump.
void LeaveLateJump(Task& task);

// The code at which the thread has faulted, though a patch may have replaced it since.
std::string FaultedCode(Task& task);

}  // namespace mvx

#endif  // MVX_MONITOR_PATCHING_LATE_PATCHES_H_
