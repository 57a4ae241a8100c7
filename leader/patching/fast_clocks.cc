#include "leader/patching/fast_clocks.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "agents/rewrite/code_fixes.h"
#include "kernel/syscalls/results.h"
#include "monitor/memory/task_memory.h"
#include "monitor/patching/patches.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

// The program stands still during the search.
constexpr uint64_t kMaxCode = uint64_t{32} << 20;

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

// Returns false unless it has found every rdtsc in the mapping.
bool AddTraps(Task& task, const Mapping& entry, Patcher& patcher) {
  if (entry.file == nullptr || entry.shared || (entry.protection & PROT_WRITE)) return false;
  const std::optional<std::vector<CodeFix>> sites = FindCounterSites(entry.file->fd.get());
  if (!sites) return false;
  for (const auto& [offset, trap] : *sites) {
    if (!Span(entry.offset, entry.range.size()).Contains(offset)) continue;
    const uint64_t address = entry.range.start + offset - entry.offset;
    std::string found(trap.size(), '\0');
    task.tracee().Read(address, found.data(), found.size());
    if (found == trap) continue;
    if (found == kRdtsc || found == kRdtscp) {
      patcher.Poke(address, trap);
    } else if (!IsDisplaced(task, address)) {
      return false;
    }
  }
  return true;
}

}  // namespace

void FastClocks::TakeVdso(Task& task, std::span<const MapsEntry> parts, bool allowed,
                          Summon summon) {
  summon_ = summon;
  if (parts.empty()) return;
  const Range room = task.variant().zone().kernel_vdso();
  const Range all = {parts.front().range.start, parts.back().range.end};
  const uint64_t shift = room.start - all.start;
  const auto code = std::ranges::find(parts, "[vdso]", &MapsEntry::name);
  if (allowed && ClockOffset() != 0 && code != parts.end() && all.size() <= room.size() &&
      MoveParts(task.tracee(), parts, shift)) {
    function_ = code->range.start + shift + ClockOffset();
    return;
  }
  for (const MapsEntry& part : parts)
    task.tracee().Run({SYS_munmap, {part.range.start, part.range.size()}});
}

bool FastClocks::Count(Effect effect) {
  return (effect == Effect::kReadsClock || effect == Effect::kReadsTimeOfDay) && Add(1);
}

// To allow the instruction and forbid it again costs as much as this many calls.
bool FastClocks::CountCounter() { return Add(16); }

bool FastClocks::Add(uint64_t readings) {
  const bool was_due = due();
  readings_ += readings;
  return !was_due && due();
}

std::optional<wire::Patch> FastClocks::Settle(Task& task, Trampolines& trampolines) {
  if (!due()) return std::nullopt;
  std::optional<wire::Patch> patch = Patch(task, trampolines);
  if (!patch) function_ = 0;
  SummonThreads(task);
  return patch;
}

std::optional<wire::Patch> FastClocks::Patch(Task& task, Trampolines& trampolines) {
  std::vector<Mapping> maps = MappingsOf(task);
  // Only the program's own code matters, and not the kernel's or the monitor's.
  std::erase_if(maps, [&](const Mapping& entry) {
    return !(entry.protection & PROT_EXEC) || entry.range.end > kUserSpaceEnd ||
           entry.range.Overlaps(task.variant().layout().reserved()) ||
           trampolines.Contains(entry.range.start);
  });
  uint64_t size = 0;
  for (const Mapping& entry : maps) size += entry.range.size();
  Patcher patcher(task, trampolines);
  const auto add_traps = [&](const Mapping& entry) { return AddTraps(task, entry, patcher); };
  if (maps.empty() || size > kMaxCode || !std::ranges::all_of(maps, add_traps)) return std::nullopt;
  for (const Mapping& entry : maps) code_.push_back(entry.range);
  return patcher.Apply();
}

void FastClocks::SummonThreads(Task& task) const {
  for (Task* thread : task.turn().members) {
    if (&thread->space() == &task.space()) summon_(*thread);
  }
}

void FastClocks::OnMemoryCall(Task& task, const MemoryCall& call) {
  const bool executable = call.protection & PROT_EXEC;
  const bool maps_file = call.maps_file() && !(call.protection & PROT_WRITE);
  // Such code is in no file, or differs from it.
  if (executable && !maps_file) return GiveUp(task);
  // A mapping that grows has more code, and a page that is dropped loses its traps.
  const Range named = Span(call.address, std::max<uint64_t>(call.size, 1));
  if (executable || std::ranges::any_of(code_, [&](Range code) { return code.Overlaps(named); }))
    Suspend(task);
}

void FastClocks::GiveUp(Task& task) {
  if (std::exchange(function_, 0) == 0) return;
  code_.clear();
  SummonThreads(task);
}

void FastClocks::Suspend(Task& task) {
  if (std::exchange(code_, {}).empty()) return;
  // A program that keeps loading code pays for fewer and fewer searches.
  threshold_ *= 2;
  readings_ = 0;
  SummonThreads(task);
}

}  // namespace mvx
