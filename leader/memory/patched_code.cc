#include "leader/memory/patched_code.h"

#include <sys/mman.h>

#include <algorithm>

namespace mvx {

namespace {

constexpr Faults kAll = {true, true};

}  // namespace

void PatchedCode::OnMapping(const wire::Mapping& mapping, Faults unpatched_in_file) {
  if (!(mapping.protection() & PROT_EXEC)) return;
  const bool is_as_in_file =
      mapping.has_file() && !(mapping.protection() & PROT_WRITE) && !(mapping.flags() & MAP_SHARED);
  unpatched_.Add(is_as_in_file ? unpatched_in_file : kAll);
  if (unpatched_ != kAll) code_.push_back(Span(mapping.address(), mapping.size()));
}

void PatchedCode::OnCall(const MemoryCall& call) {
  const Range named = Span(call.address, std::max<uint64_t>(PageUp(call.size), 1));
  if (call.use == MemoryUse::kUnmap) {
    std::erase_if(
        code_, [named](Range code) { return named.start <= code.start && code.end <= named.end; });
  }
  const bool makes_code = (call.protection & PROT_EXEC) && (!call.maps_file() || call.shared());
  // A mapping that grows has more code, and a page that is dropped loses its traps.
  const bool changes_code =
      (call.use == MemoryUse::kRemap || call.discards()) &&
      std::ranges::any_of(code_, [named](Range code) { return code.Overlaps(named); });
  if (makes_code || changes_code) unpatched_ = kAll;
}

}  // namespace mvx
