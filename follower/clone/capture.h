#ifndef MVX_FOLLOWER_CLONE_CAPTURE_H_
#define MVX_FOLLOWER_CLONE_CAPTURE_H_

#include "absl/status/status.h"
#include "follower/clone/memory_image.h"
#include "follower/clone/parts.h"

namespace mvx {

// Fills `state` and `memory` from a variant whose threads all rest or are doomed. It is for a
// fiber, which must not be destroyed meanwhile unless the run has ended. The variant can go on
// afterwards, even if this fails.
absl::Status Capture(const CloneParts& parts, MemoryImage& memory, snapshot::State& state);

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_CAPTURE_H_
