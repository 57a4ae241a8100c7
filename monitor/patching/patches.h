// Changes to a variant's code. The leader decides on them, and every variant applies them.

#ifndef MVX_MONITOR_PATCHING_PATCHES_H_
#define MVX_MONITOR_PATCHING_PATCHES_H_

#include <csignal>

#include "proto/wire.pb.h"

namespace mvx {

class Task;

// Their addresses are the leader's.
void ApplyPokes(Task& task, const google::protobuf::RepeatedPtrField<wire::Poke>& pokes);

// All of `patch` but its mapping. In the parallel modes other threads may be running that code, so
// there the first five bytes of a poke into it must lie within one instruction, unless
// a redirect leads from its first: see late_patches.h.
void ApplyPatch(Task& task, const wire::Patch& patch);

// If a patch has caused `fault`, sends the thread on its way. That is no event: each variant meets
// such traps on its own.
bool FollowRedirect(Task& task, const siginfo_t& fault);

}  // namespace mvx

#endif  // MVX_MONITOR_PATCHING_PATCHES_H_
