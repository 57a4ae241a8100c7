#ifndef MVX_FOLLOWER_TASK_OUTPUTS_H_
#define MVX_FOLLOWER_TASK_OUTPUTS_H_

#include <cstdint>
#include <span>

#include "kernel/marshal/remote.h"
#include "proto/wire.pb.h"

namespace mvx {

class FollowerTask;

// Writes the outputs of the leader's call to the variant, with its own addresses and cookies in
// place of the leader's. Fails if they do not fit the call or its memory.
bool DeliverOutputs(FollowerTask& task, RemoteCall& call, std::span<uint8_t> outputs,
                    const wire::Result& result);

}  // namespace mvx

#endif  // MVX_FOLLOWER_TASK_OUTPUTS_H_
