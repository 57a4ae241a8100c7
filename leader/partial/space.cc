#include "leader/partial/space.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "kernel/initial_stack.h"
#include "kernel/syscalls/results.h"
#include "leader/partial/migrator.h"

namespace mvx {

PartialSpace::PartialSpace(const PartialParts& parts, Known known)
    : parts_(parts), known_(std::move(known)) {}

PartialSpace::PartialSpace(const PartialParts& parts, LeaderTask& task, const wire::Exec& exec)
    : PartialSpace(parts,
                   {Pointers(parts.run, task.variant().layout()), {}, {}, {}, {}, exec.heap()}) {
  wire::Exec blank = exec;
  blank.clear_mappings();
  for (const wire::Mapping& mapping : exec.mappings()) {
    AddMapping(task, mapping);
    if (mapping.flags() & MAP_GROWSDOWN) *blank.add_mappings() = mapping;
  }
  known_.blank = std::make_shared<const wire::Exec>(std::move(blank));
  if (const std::optional<InitialStack> stack = InitialStack::Parse(exec.stack()))
    known_.start = stack->Get(AT_ENTRY);
  if (!traps().Arm(task, known_.start))
    task.Fail("cannot stop the program at its first instruction");
  ArmGates(task);
}

PartialSpace::~PartialSpace() = default;

std::shared_ptr<PartialSpace> PartialSpace::Fork() const {
  std::shared_ptr<PartialSpace> child(new PartialSpace(parts_, known_));
  child->pointers().input() = {};
  return child;
}

Migrator& PartialSpace::Replicate(ThreadId stream) {
  if (migrator_ == nullptr) migrator_ = std::make_unique<Migrator>(parts_, *this, stream);
  return *migrator_;
}

void PartialSpace::DropReplica() { migrator_ = nullptr; }

void PartialSpace::ArmGates(LeaderTask& task) {
  for (const auto& [address, site] : known_.sites) {
    if ((site == Site::kGate || IsMark(site)) && !traps().Arm(task, address))
      task.Fail("cannot put a gate into the program's code");
  }
}

void PartialSpace::OnTrap(LeaderTask& task, uint64_t address) {
  if (address != known_.start) return;
  known_.start = 0;
  task.Check(parts_.run.CheckGates());
  const bool has_gates = std::ranges::any_of(known_.sites, [](const auto& entry) {
    return entry.second == Site::kGate || entry.second == Site::kEnterMark;
  });
  if ((has_gates || parts_.run.names_modules()) && !pointers().started())
    pointers().NoteStart(task);
}

void PartialSpace::AddMapping(LeaderTask& task, const wire::Mapping& mapping) {
  const wire::File& named = mapping.file();
  const std::shared_ptr<const MappedFile> file =
      named.sha256().empty() ? nullptr : task.variant().files().ByHash(named.sha256());
  if (file == nullptr) return;
  const Range range = Span(mapping.address(), mapping.size());
  known_.files.Set(range, {named.name(), named.sha256(), mapping.address() - mapping.offset()});
  if (!(mapping.protection() & PROT_EXEC) || (mapping.flags() & MAP_SHARED)) return;

  const PartialRun::Known* known = task.Check(parts_.run.Load(*file));
  const std::optional<uint64_t> code =
      known != nullptr ? known->module->CodeAtOffset(mapping.offset()) : std::nullopt;
  if (!code) return;
  const uint64_t bias = mapping.address() - *code;
  pointers().AddModule(*known->module, bias);
  for (const auto& [address, site] : known->sites) {
    if (range.Contains(address + bias)) known_.sites[address + bias] = site;
  }
}

void PartialSpace::Clear(Range range, bool mirrored) {
  traps().Forget(range);
  if (migrator_ != nullptr) migrator_->OnReplaced(range, mirrored);
}

void PartialSpace::Unmap(Range range, bool mirrored) {
  Clear(range, mirrored);
  known_.files.Erase(range);
  known_.sites.erase(known_.sites.lower_bound(range.start), known_.sites.lower_bound(range.end));
  pointers().Unmap(range);
}

void PartialSpace::OnMemoryCall(LeaderTask& task, const MemoryCall& call, int64_t value,
                                const wire::Mapping& mapping, bool mirrored) {
  if (IsError(value) && !call.FailedHalfway(value)) return;
  const Range given = call.pages();
  const auto result = static_cast<uint64_t>(value);
  switch (call.use) {
    case MemoryUse::kMap:
      Unmap(call.NewPages(result), mirrored);
      AddMapping(task, mapping);
      break;
    case MemoryUse::kUnmap:
      Unmap(given, mirrored);
      break;
    case MemoryUse::kRemap: {
      const Range after = call.NewPages(result);
      const uint64_t kept = after.start == given.start ? std::min(after.size(), given.size()) : 0;
      Unmap({given.start + kept, given.end}, mirrored);
      Unmap({after.start + kept, after.end}, mirrored);
      break;
    }
    case MemoryUse::kBreak: {
      const uint64_t before = PageUp(std::exchange(known_.heap_end, result));
      Unmap({std::min(before, PageUp(result)), std::max(before, PageUp(result))}, mirrored);
      break;
    }
    case MemoryUse::kAdvise:
      if (call.discards()) Clear(given, mirrored);
      break;
    case MemoryUse::kProtect:
      if (migrator_ != nullptr) migrator_->OnProtected(given);
      break;
    default:  // shmat or shmdt, which do not say how large the segment is.
      if (migrator_ != nullptr) migrator_->OnSegmentsChanged();
  }
  if (!mirrored || (mapping.protection() & PROT_EXEC)) ArmGates(task);
}

void PartialSpace::OnPatch(const wire::Patch& patch, bool mirrored) {
  if (migrator_ == nullptr) return;
  if (patch.has_mapping())
    migrator_->OnReplaced(Span(patch.mapping().address(), patch.mapping().size()), mirrored);
  for (const wire::Poke& poke : patch.pokes())
    migrator_->OnPoked(Span(poke.address(), poke.bytes().size()));
}

}  // namespace mvx
