// What the interfaces to shared memory have in common on the leader and on followers.

#ifndef MVX_MONITOR_TASK_SHARED_MEMORY_H_
#define MVX_MONITOR_TASK_SHARED_MEMORY_H_

#include <any>

#include "kernel/memory_calls.h"

namespace mvx {

// What shared memory knows of one address space. The core only holds it, and copies it in a fork.
// It is empty until the program maps a segment, and until then the core asks shared memory about
// nothing but the calls for which MayNameSegment holds.
using SegmentState = std::any;

inline bool MayNameSegment(const MemoryCall& call) {
  return call.use == MemoryUse::kAttach || call.use == MemoryUse::kDetach ||
         (call.maps_file() && call.shared());
}

// What has become of a fault that may be an access to an external segment.
struct SegmentFault {
  // The monitor has made the access, and the thread can go on. Otherwise the fault is the
  // program's own, and its siginfo_t may have been replaced by the one that the program has to get.
  bool completed = false;
  // The task has to run an interlude before the thread goes on.
  bool interlude = false;
};

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_SHARED_MEMORY_H_
