#include "leader/task/memory_call.h"

#include <sys/mman.h>

#include <optional>
#include <utility>

#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

int64_t MapAndPatch(const MemoryCalls& parts, LeaderTask& task, const MemoryCall& call,
                    wire::Result& result) {
  LeaderSpace& state = task.space_state();
  const int64_t address = parts.mapper.Map(task, state.memory, call, result);
  const wire::Mapping& mapping = result.mapping();
  if (!mapping.has_file() || !(mapping.protection() & PROT_EXEC)) return address;
  state.sites.Forget();
  if (auto patch = parts.instrumenter.Instrument(task, state.trampolines, state.sync, mapping))
    *result.mutable_patch() = *std::move(patch);
  return address;
}

}  // namespace

int64_t MemoryCalls::Make(LeaderTask& task, const MemoryCall& requested,
                          wire::Result& result) const {
  const MemoryCall call = requested.Normalized();
  LeaderSpace& space = task.space_state();
  space.clocks.OnMemoryCall(task, call);
  if (space.has_segments() || MayNameSegment(call)) {
    if (const std::optional<int64_t> made = shared_memory.TryMemoryCall(task, call, result))
      return *made;
  }
  const int64_t value = call.use == MemoryUse::kMap     ? MapAndPatch(*this, task, call, result)
                        : call.use == MemoryUse::kRemap ? RemapMemory(task, call)
                                                        : ChangeMapping(task, call);
  if (space.has_segments() && !IsError(value))
    shared_memory.AfterMemoryCall(task, call, value, result);
  return value;
}

}  // namespace mvx
