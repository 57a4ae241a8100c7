#include "leader/patching/fast_clocks.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "agents/rewrite/trapped_sites.h"
#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/patching/syscall_sites.h"
#include "leader/task/task.h"
#include "monitor/patching/patches.h"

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

// Only threads that take turns can all be stopped from using rdtsc before new code appears.
bool SuitsRun(const Leader& leader) {
  return leader.uses_agent() && leader.options().threads == Threads::kSerial &&
         leader.partial() == nullptr;
}

bool MoveParts(Tracee& tracee, std::span<const MapsEntry> parts, uint64_t shift) {
  return std::ranges::all_of(parts, [&](const MapsEntry& part) {
    const auto [start, size] = std::pair(part.range.start, part.range.size());
    return !IsError(tracee.Run(
        {SYS_mremap, {start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start + shift}}));
  });
}

// None of them runs the program's code again before the monitor has seen it.
void TellThreads(LeaderTask& task) {
  for (Task* thread : task.turn().members) {
    if (&thread->space() == &task.space()) static_cast<LeaderTask*>(thread)->UpdateAttention();
  }
}

bool IsMadeByMonitor(LeaderTask& task, Range range) {
  return range.end > kUserSpaceEnd || range.Overlaps(task.monitor().layout().reserved()) ||
         // Neighbours show as one mapping.
         std::ranges::any_of(task.notes().inherited.trampolines,
                             [&](Range room) { return room.Contains(range.start); });
}

// False unless it has found every rdtsc in the mapping.
bool AddTraps(LeaderTask& task, const MapsEntry& entry, wire::Patch& patch) {
  const std::shared_ptr<const MappedFile> file = task.monitor().files().ByInode(entry.inode);
  // Files on different devices may have the same number.
  if (file == nullptr || entry.name.find(file->name) == std::string::npos) return false;
  if (entry.shared || (entry.protection & PROT_WRITE)) return false;
  const std::optional<std::vector<CounterSite>> sites = FindCounterSites(file->fd.get());
  if (!sites) return false;
  for (const auto& [offset, trap] : *sites) {
    if (!Span(entry.offset, entry.range.size()).Contains(offset)) continue;
    const uint64_t address = entry.range.start + offset - entry.offset;
    std::string found(trap.size(), '\0');
    task.tracee().Read(address, found.data(), found.size());
    if (found == trap) continue;
    if (found != kRdtsc && found != kRdtscp) return false;
    AddPoke(patch, address, std::string(trap));
  }
  return true;
}

}  // namespace

void FastClocks::TakeVdso(LeaderTask& task, std::span<const MapsEntry> parts) {
  if (parts.empty()) return;
  const Range room = task.monitor().zone().kernel_vdso();
  const Range all = {parts.front().range.start, parts.back().range.end};
  const uint64_t shift = room.start - all.start;
  const auto code = std::ranges::find(parts, "[vdso]", &MapsEntry::name);
  if (SuitsRun(task.leader()) && ClockOffset() != 0 && code != parts.end() &&
      all.size() <= room.size() && MoveParts(task.tracee(), parts, shift)) {
    function_ = code->range.start + shift + ClockOffset();
    return;
  }
  for (const MapsEntry& part : parts)
    task.tracee().Run({SYS_munmap, {part.range.start, part.range.size()}});
}

bool FastClocks::Count(Effect effect) {
  if (effect != Effect::kReadsClock && effect != Effect::kReadsTimeOfDay) return false;
  return ++readings_ == threshold_ && due();
}

void FastClocks::Settle(LeaderTask& task) {
  if (!due()) return;
  if (!Patch(task)) return GiveUp(task);
  TellThreads(task);
}

bool FastClocks::Patch(LeaderTask& task) {
  std::vector<MapsEntry> maps = ReadMaps(task.tracee().tid());
  std::erase_if(maps, [&](const MapsEntry& entry) {
    return !(entry.protection & PROT_EXEC) || IsMadeByMonitor(task, entry.range);
  });
  uint64_t size = 0;
  for (const MapsEntry& entry : maps) size += entry.range.size();
  wire::Patch patch;
  const auto add_traps = [&](const MapsEntry& entry) { return AddTraps(task, entry, patch); };
  if (maps.empty() || size > kMaxCode || !std::ranges::all_of(maps, add_traps)) return false;
  ApplyPatch(task, patch);
  task.Announce(std::move(patch));
  for (const MapsEntry& entry : maps) code_.push_back(entry.range);
  return true;
}

void FastClocks::OnMemoryCall(LeaderTask& task, const Call& call) {
  const bool executable =
      call.number == SYS_shmat
          ? (call.args[2] & SHM_EXEC) != 0
          : (call.number == SYS_mmap || call.number == SYS_mprotect) && (call.args[2] & PROT_EXEC);
  const bool maps_file =
      call.number == SYS_mmap && !(call.args[3] & MAP_ANONYMOUS) && !(call.args[2] & PROT_WRITE);
  // Such code is in no file, or differs from it.
  if (executable && !maps_file) return GiveUp(task);
  // A mapping that grows has more code, and a page that is dropped loses its traps.
  const Range named = Span(call.args[0], std::max<uint64_t>(call.args[1], 1));
  if (executable || std::ranges::any_of(code_, [&](Range code) { return code.Overlaps(named); }))
    Suspend(task);
}

void FastClocks::GiveUp(LeaderTask& task) {
  if (std::exchange(function_, 0) == 0) return;
  code_.clear();
  TellThreads(task);
}

void FastClocks::Suspend(LeaderTask& task) {
  if (std::exchange(code_, {}).empty()) return;
  // A program that keeps loading code pays for fewer and fewer searches.
  threshold_ *= 2;
  readings_ = 0;
  TellThreads(task);
}

}  // namespace mvx
