#include "leader/shm/patching.h"

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agents/rewrite/disassembler.h"
#include "agents/rewrite/shm/functions.h"
#include "agents/rewrite/shm/trampolines.h"
#include "leader/leader.h"
#include "leader/patching/syscall_sites.h"
#include "leader/shm/images.h"
#include "leader/task/task.h"
#include "monitor/patching/patches.h"

namespace mvx {

namespace {

// A patch costs about as much as this many faults.
constexpr uint32_t kHotFaults = 8;

using Emit = std::function<void(const Instruction&, Assembler&)>;

// Leads `window`, whose addresses are `bias` below the leader's, to what `emit` writes.
bool Install(LeaderTask& task, const Window& window, uint64_t bias, const Emit& emit) {
  const uint64_t start = window.instructions.front().address;
  Assembler trial(start);
  WriteDetour(window, trial, [&](const Instruction& instruction) { emit(instruction, trial); });
  wire::Patch patch;
  const std::optional<uint64_t> room =
      TakeTrampolineRoom(task, start + bias, trial.code().size(), patch);
  if (!room) return false;

  Assembler out(*room - bias);
  wire::Patch moves;
  const Detour detour = WriteDetour(window, out, [&](const Instruction& instruction) {
    // The program has been running, so a thread may stand at any of them.
    wire::Redirect& redirect = *moves.add_redirects();
    redirect.set_from(instruction.address + bias);
    redirect.set_to(out.address() + bias);
    emit(instruction, out);
  });
  if (!detour.bytes.empty()) {
    patch.MergeFrom(moves);
    AddPoke(patch, *room, out.code());
    AddPoke(patch, start + bias, detour.bytes);
    ApplyPatch(task, patch);
  }
  task.Announce(std::move(patch));
  return !detour.bytes.empty();
}

// Leads the window's instructions at `sites` to the agent.
bool InstallAccesses(LeaderTask& task, const Window& window, uint64_t bias,
                     const std::set<uint64_t>& sites) {
  SegmentSites& known = task.notes().inherited.segment_sites;
  std::vector<uint64_t> originals;
  std::vector<std::pair<uint64_t, uint64_t>> moved;
  const bool installed =
      Install(task, window, bias, [&](const Instruction& instruction, Assembler& out) {
        // What the trial has noted.
        if (&instruction == &window.instructions.front()) {
          originals.clear();
          moved.clear();
        }
        const std::optional<MemoryInstruction> access =
            sites.contains(instruction.address) ? DescribeForAgent(instruction) : std::nullopt;
        if (access)
          return originals.push_back(WriteAccessTrampoline(instruction, *access, out) + bias);
        if (instruction.memory() != nullptr)
          moved.emplace_back(out.address() + bias, instruction.address + bias);
        out.MoveWithRoom(instruction);
      });
  if (!installed) return false;
  // These fault for what the agent declines.
  for (const uint64_t original : originals) known.counts[original] = kHotFaults;
  known.origins.insert(moved.begin(), moved.end());
  return true;
}

std::optional<MappedImage> ImageAt(LeaderTask& task, uint64_t address) {
  const std::vector<MapsEntry> maps = ReadMaps(task.tracee().tid());
  const auto mapping = std::ranges::find_if(
      maps, [&](const MapsEntry& entry) { return entry.range.Contains(address); });
  return mapping != maps.end() ? MappedImage::Open(task, *mapping) : std::nullopt;
}

// Its index in `function`, or the size of that.
size_t IndexOf(std::span<const Instruction> function, uint64_t address) {
  return std::ranges::find(function, address, &Instruction::address) - function.begin();
}

// `site` is one of `sites`, which are the file's own addresses.
void PatchInImage(LeaderTask& task, const MappedImage& image, uint64_t site,
                  const std::set<uint64_t>& sites) {
  const std::vector<Instruction> function = image.FunctionAround(site);
  const size_t index = IndexOf(function, site);
  if (index == function.size() || !DescribeForAgent(function[index])) return;
  if (const std::optional<Window> window = image.WindowAt(function, {index})) {
    InstallAccesses(task, *window, image.bias(), sites);
  }
}

// A short instruction that was moved there has a no-op behind it, to make room.
void PatchInTrampoline(LeaderTask& task, uint64_t site) {
  std::string code(kMaxInstructionSize, '\0');
  task.tracee().Read(site, code.data(), code.size());
  Window window = {{DecodeInstruction(code, site)}};
  const size_t size = window.instructions.front().bytes.size();
  if (size < kDetourSize) {
    const Instruction& filler =
        window.instructions.emplace_back(DecodeInstruction(code.substr(size), site + size));
    if (filler.id != X86_INS_NOP || filler.end() != site + kDetourSize) return;
  }
  if (DescribeForAgent(window.instructions.front())) InstallAccesses(task, window, 0, {site});
}

void PatchBulkFunction(LeaderTask& task, const MappedImage& image, AccessOrigin name,
                       uint64_t entry) {
  const std::vector<Instruction> function = image.FunctionAround(entry);
  size_t index = IndexOf(function, entry);
  if (index < function.size() && function[index].id == X86_INS_ENDBR64) ++index;
  // mempcpy sets another result, and jumps past this instruction.
  const bool has_result = index < function.size() && name == AccessOrigin::kMemmove &&
                          function[index].bytes == "\x48\x89\xf8";  // mov %rdi, %rax
  if (has_result) ++index;
  if (index >= function.size()) return;
  const std::optional<Window> window = image.WindowAt(std::span(function), {index, true});
  if (!window) return;
  Install(task, *window, image.bias(), [&](const Instruction& instruction, Assembler& out) {
    if (&instruction == &window->instructions.front())
      WriteBulkTrampoline(name, instruction, has_result, out);
    out.MoveWithRoom(instruction);
  });
}

bool IsLibc(const MapsEntry& mapping) {
  const std::string name = mapping.name.substr(mapping.name.rfind('/') + 1);
  return name.starts_with("libc.so") || name.starts_with("libc-") || name.starts_with("ld-musl-");
}

// Returns whether the mapping has any.
bool PatchBulkFunctions(LeaderTask& task, const MapsEntry& mapping) {
  const std::shared_ptr<const MappedFile> file = MappedImage::FileOf(task, mapping);
  if (file == nullptr) return false;
  const std::vector<BulkFunction> functions = FindBulkFunctions(file->fd.get(), IsLibc(mapping));
  const std::optional<MappedImage> image =
      functions.empty() ? std::nullopt : MappedImage::Open(task, mapping);
  if (!image) return false;
  for (const BulkFunction& found : functions) {
    const uint64_t entry =
        found.indirect ? task.tracee().Read<uint64_t>(found.address + image->bias()).value_or(0) -
                             image->bias()
                       : found.address;
    PatchBulkFunction(task, *image, found.function, entry);
  }
  return true;
}

}  // namespace

bool IsNearlyHot(LeaderTask& task, uint64_t site) {
  const auto& counts = task.notes().inherited.segment_sites.counts;
  const auto found = counts.find(site);
  return found != counts.end() && found->second == kHotFaults - 1;
}

void PatchAccessIfHot(LeaderTask& task, uint64_t site) {
  if (!task.leader().uses_agent()) return;
  LeaderSpace::Inherited& notes = task.notes().inherited;
  uint32_t& count = notes.segment_sites.counts[site];
  if (count == kHotFaults || ++count != kHotFaults) return;
  const auto moved = notes.segment_sites.origins.find(site);
  const uint64_t origin = moved != notes.segment_sites.origins.end() ? moved->second : site;
  const std::optional<MappedImage> image = ImageAt(task, origin);
  if (image) {
    task.leader().segments().Remember(image->file(), origin - image->bias());
  }
  if (std::ranges::any_of(notes.trampolines, [&](Range room) { return room.Contains(site); })) {
    PatchInTrampoline(task, site);
  } else if (image) {
    PatchInImage(task, *image, site - image->bias(), {site - image->bias()});
  }
}

void PatchKnownAccesses(LeaderTask& task) {
  SegmentSites& known = task.notes().inherited.segment_sites;
  const ShmProfile& profile = task.leader().segments().profile();
  if (!task.leader().uses_agent() || (known.has_bulk && profile.empty())) return;
  std::vector<MapsEntry> maps = ReadMaps(task.tracee().tid());
  // A static program has the functions itself.
  const bool has_libc = std::ranges::any_of(maps, IsLibc);
  const bool wants_bulk = !std::exchange(known.has_bulk, true);
  for (const MapsEntry& mapping : maps) {
    if (wants_bulk && IsLibc(mapping) == has_libc) PatchBulkFunctions(task, mapping);
    const std::shared_ptr<const MappedFile> file = MappedImage::FileOf(task, mapping);
    const std::set<uint64_t>* sites = file != nullptr ? profile.SitesOf(file->sha256) : nullptr;
    const std::optional<MappedImage> image =
        sites != nullptr ? MappedImage::Open(task, mapping) : std::nullopt;
    if (!image) continue;
    // Another thread may add to the profile while a patch waits.
    const std::set<uint64_t> wanted = *sites;
    for (const uint64_t site : wanted) {
      if (std::exchange(known.counts[site + image->bias()], kHotFaults) != kHotFaults) {
        PatchInImage(task, *image, site, wanted);
      }
    }
  }
}

}  // namespace mvx
