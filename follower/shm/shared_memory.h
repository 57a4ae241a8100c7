// A follower's part of named shared memory, as the wiring sees it.

#ifndef MVX_FOLLOWER_SHM_SHARED_MEMORY_H_
#define MVX_FOLLOWER_SHM_SHARED_MEMORY_H_

#include <memory>

#include "follower/task/shared_memory.h"

namespace mvx {

std::unique_ptr<FollowerSharedMemory> MakeFollowerSharedMemory();

}  // namespace mvx

#endif  // MVX_FOLLOWER_SHM_SHARED_MEMORY_H_
