#include "leader/task/memory_call.h"

#include <sys/mman.h>

#include <optional>
#include <utility>

#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/memory/mappings.h"
#include "leader/task/shared_memory.h"
#include "leader/task/task.h"

namespace mvx {

namespace {

int64_t MapAndPatch(LeaderTask& task, const MemoryCall& call, wire::Result& result) {
  LeaderSpace::Inherited& state = task.notes().inherited;
  const int64_t address = task.leader().mapper().Map(task, state.memory, call, result);
  const wire::Mapping& mapping = result.mapping();
  if (!mapping.has_file() || !(mapping.protection() & PROT_EXEC)) return address;
  state.sites.Forget();
  if (auto patch =
          task.leader().instrumenter().Instrument(task, state.trampolines, state.sync, mapping))
    *result.mutable_patch() = *std::move(patch);
  return address;
}

}  // namespace

int64_t HandleMemoryCall(LeaderTask& task, const MemoryCall& requested, wire::Result& result) {
  const MemoryCall call = requested.Normalized();
  LeaderSpace& space = task.notes();
  LeaderSharedMemory& shared = task.leader().shared_memory();
  space.inherited.clocks.OnMemoryCall(task, call);
  if (space.has_segments() || MayNameSegment(call)) {
    if (const std::optional<int64_t> made = shared.TryMemoryCall(task, call, result)) return *made;
  }
  const int64_t value = call.use == MemoryUse::kMap     ? MapAndPatch(task, call, result)
                        : call.use == MemoryUse::kRemap ? RemapMemory(task, call)
                                                        : ChangeMapping(task, call);
  if (space.has_segments() && !IsError(value)) shared.AfterMemoryCall(task, call, value, result);
  return value;
}

}  // namespace mvx
