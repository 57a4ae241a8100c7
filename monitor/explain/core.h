#ifndef MVX_MONITOR_EXPLAIN_CORE_H_
#define MVX_MONITOR_EXPLAIN_CORE_H_

#include <sys/types.h>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// Makes an ELF core of the process of `first`, with that thread first, and gives it to `emit` piece
// by piece. It is for the event loop, and leaves the process's threads stopped. `id_of` gives a
// thread's id as the program knows it.
absl::Status WriteCore(Task& first, absl::FunctionRef<pid_t(Task&)> id_of,
                       absl::FunctionRef<absl::Status(wire::CorePiece)> emit);

}  // namespace mvx

#endif  // MVX_MONITOR_EXPLAIN_CORE_H_
