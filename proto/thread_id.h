#ifndef MVX_PROTO_THREAD_ID_H_
#define MVX_PROTO_THREAD_ID_H_

#include <cstdint>

namespace mvx {

// The run's own number for a thread. Unlike a tid, it is the same in all variants and never reused.
// kRun names the stream of events that belong to no thread.
enum class ThreadId : uint64_t { kRun = 0, kFirst = 1 };

}  // namespace mvx

#endif  // MVX_PROTO_THREAD_ID_H_
