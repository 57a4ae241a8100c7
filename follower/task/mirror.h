// The calls that every variant makes for itself. A follower makes each after the leader has, so
// that it comes out the same. All of these run on the task's fiber.

#ifndef MVX_FOLLOWER_TASK_MIRROR_H_
#define MVX_FOLLOWER_TASK_MIRROR_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernel/marshal/remote.h"
#include "proto/wire.pb.h"

namespace mvx {

class FollowerTask;
class Task;

// Does what the call does to the variant itself, given the leader's `value`. Returns the variant's
// own result, or nothing if the call has set the registers.
std::optional<int64_t> MirrorCall(FollowerTask& task, const RemoteCall& call, int64_t value,
                                  const wire::Result& result);

// These take the next event, which must be of their kind.
void MirrorSpawn(FollowerTask& task, const Call& call);
// `stub_call` executes the stub.
void MirrorExec(FollowerTask& task, const Call& stub_call);
Call StubCall(FollowerTask& task);

// The parts of those that a join needs too.

// Makes the thread or process that `clone` with these flags would, for `adopt` to take.
absl::Status Spawn(Task& task, uint64_t flags, absl::FunctionRef<void(pid_t)> adopt);
// The first call of a new sandbox.
Call AwaitStubCall(FollowerTask& task);
// Leaves the thread in an address space that holds only the stub.
void ExecuteStub(FollowerTask& task, const Call& stub_call);
// The stack has to overflow at the same depth in all variants.
void LimitStack(FollowerTask& task, uint64_t size);

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_MIRROR_H_
