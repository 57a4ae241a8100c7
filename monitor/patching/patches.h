// Changes to a variant's code. The leader decides on them, and every variant applies them.
//
// A late patch changes code that has been running. A thread may then stand at any instruction that
// the jump covers, or come back there from a signal handler. All of this is for a task's fiber.

#ifndef MVX_MONITOR_PATCHING_PATCHES_H_
#define MVX_MONITOR_PATCHING_PATCHES_H_

#include <csignal>
#include <string>

#include "proto/wire.pb.h"

namespace mvx {

class Task;

// The addresses of `pokes` are the leader's.
void ApplyPokes(Task& task, const google::protobuf::RepeatedPtrField<wire::Poke>& pokes);

// All of `patch` but its mapping. In the parallel modes other threads may be running that code, so
// there the first five bytes of a poke into it must lie within one instruction, unless
// a redirect leads from its first, which makes it a late patch.
void ApplyPatch(Task& task, const wire::Patch& patch);

// If a patch has caused `fault`, sends the thread on its way. That is no event: each variant meets
// such traps on its own.
bool FollowRedirect(Task& task, const siginfo_t& fault);

// Moves a thread that is about to go on out of the middle of a late patch's jump.
void LeaveLateJump(Task& task);

// The code at which the thread has faulted, though a patch may have replaced it since.
std::string FaultedCode(Task& task);

}  // namespace mvx

#endif  // MVX_MONITOR_PATCHING_PATCHES_H_
