// Gives a follower's variant the mappings that the leader's has, at its own addresses. All of these
// run on the task's fiber.

#ifndef MVX_FOLLOWER_TASK_MAPPINGS_H_
#define MVX_FOLLOWER_TASK_MAPPINGS_H_

#include <cstdint>

#include "kernel/marshal/remote.h"
#include "proto/wire.pb.h"

namespace mvx {

class FollowerTask;

// The variant's own range for one of the leader's.
Range OwnRange(FollowerTask& task, uint64_t address, uint64_t size);

// Makes a call that has succeeded on the leader, and ends the run if it fails here.
void Repeat(FollowerTask& task, const Call& call);

// Repeats a call that has changed the leader's mappings and returned `value` there. Returns the
// variant's own result.
int64_t MirrorMemoryCall(FollowerTask& task, const RemoteCall& remote, int64_t value,
                         const wire::Result& result);

void MirrorMapping(FollowerTask& task, const wire::Mapping& mapping);
void MirrorPatch(FollowerTask& task, const wire::Patch& patch);

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_MAPPINGS_H_
