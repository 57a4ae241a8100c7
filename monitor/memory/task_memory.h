// A variant's mappings, as the fiber of one of its stopped threads reaches them.

#ifndef MVX_MONITOR_MEMORY_TASK_MEMORY_H_
#define MVX_MONITOR_MEMORY_TASK_MEMORY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "monitor/memory/memory_map.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// These ask the address space's MemoryMap.
inline std::vector<Mapping> MappingsOf(Task& task) {
  return task.space().map().Within(task.tracee().tid());
}
inline std::optional<Mapping> MappingAt(Task& task, uint64_t address) {
  return task.space().map().At(task.tracee().tid(), address);
}
inline std::optional<uint64_t> FindRoom(Task& task, Range within, uint64_t from, uint64_t size) {
  return task.space().map().FindRoom(task.tracee().tid(), within, from, size);
}

// Tells the map which of the FileTable's files the variant has just mapped for `mapping`, if any.
void RecordFile(Task& task, const wire::Mapping& mapping);

// Runs `use` with the variant's number for one of the monitor's descriptors. The first fails if
// the process has used up its descriptors, and the second ends the run then.
absl::Status TryWithInjectedFile(Task& task, int fd, absl::FunctionRef<void(uint64_t)> use);
inline void WithInjectedFile(Task& task, int fd, absl::FunctionRef<void(uint64_t)> use) {
  task.Check(TryWithInjectedFile(task, fd, use));
}
// Makes the variant's descriptor `target` lead to the monitor's `fd`, and keeps its close-on-exec
// flag. Returns whether that has worked.
bool ReplaceDescriptor(Task& task, int target, int fd);

// Does the work of PR_GET_AUXV, and returns its result.
int64_t GiveAuxiliaryVector(Task& task, const Call& call);

}  // namespace mvx

#endif  // MVX_MONITOR_MEMORY_TASK_MEMORY_H_
