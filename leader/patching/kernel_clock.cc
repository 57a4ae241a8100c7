#include "leader/patching/kernel_clock.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "kernel/syscalls/results.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

// Every 64-bit process has the same vDSO, the monitor too. Zero if it has no such function.
uint64_t ClockOffset() {
  static const uint64_t offset = [] {
    void* vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void* function = vdso != nullptr ? dlsym(vdso, "__vdso_clock_gettime") : nullptr;
    return function != nullptr ? reinterpret_cast<uint64_t>(function) - getauxval(AT_SYSINFO_EHDR)
                               : 0;
  }();
  return offset;
}

bool MoveParts(Tracee& tracee, std::span<const MapsEntry> parts, uint64_t shift) {
  return std::ranges::all_of(parts, [&](const MapsEntry& part) {
    const auto [start, size] = std::pair(part.range.start, part.range.size());
    return !IsError(tracee.Run(
        {SYS_mremap, {start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start + shift}}));
  });
}

}  // namespace

uint64_t TakeKernelClock(Task& task, std::span<const MapsEntry> parts, bool allowed) {
  if (parts.empty()) return 0;
  const Range room = task.variant().zone().kernel_vdso();
  const Range all = {parts.front().range.start, parts.back().range.end};
  const uint64_t shift = room.start - all.start;
  const auto code = std::ranges::find(parts, "[vdso]", &MapsEntry::name);
  if (allowed && ClockOffset() != 0 && code != parts.end() && all.size() <= room.size() &&
      MoveParts(task.tracee(), parts, shift)) {
    return code->range.start + shift + ClockOffset();
  }
  for (const MapsEntry& part : parts)
    task.tracee().Run({SYS_munmap, {part.range.start, part.range.size()}});
  return 0;
}

}  // namespace mvx
