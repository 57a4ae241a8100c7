#include "leader/shm/patching.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agents/rewrite/instruction.h"
#include "agents/rewrite/shm/functions.h"
#include "agents/rewrite/shm/trampolines.h"
#include "leader/patching/images.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// A patch costs about as much as this many faults.
constexpr uint32_t kHotFaults = 8;

// Returns whether the window now leads to what `emit` writes.
bool Install(LeaderSegmentMemory& memory, const Window& window, uint64_t bias,
             const EmitInstruction& emit) {
  LeaderTask& task = memory.leading();
  std::optional<wire::Patch> patch =
      Displace(task, task.space_state().trampolines, window, bias, emit);
  const bool installed = patch && !patch->pokes().empty();
  if (patch) task.Announce(*std::move(patch));
  return installed;
}

std::optional<MappedImage> OpenImage(LeaderSegmentMemory& memory, const Mapping& mapping) {
  return MappedImage::Open(memory.task(), memory.leading().images(), mapping);
}

// Leads the window's instructions at `sites` to the agent.
void InstallAccesses(LeaderSegmentMemory& memory, const Window& window, uint64_t bias,
                     const std::set<uint64_t>& sites) {
  SegmentSites& known = memory.sites();
  std::vector<uint64_t> originals;
  std::vector<std::pair<uint64_t, uint64_t>> moved;
  const bool installed =
      Install(memory, window, bias, [&](const Instruction& instruction, Assembler& out) {
        // The trial pass has been here before.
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
  if (!installed) return;
  // The copies of the original instructions fault for what the agent declines.
  for (const uint64_t original : originals) known.counts[original] = kHotFaults;
  known.origins.insert(moved.begin(), moved.end());
}

// `site` is one of `sites`, which are the file's own addresses.
void PatchInImage(LeaderSegmentMemory& memory, const MappedImage& image, uint64_t site,
                  const std::set<uint64_t>& sites) {
  const std::vector<Instruction> function = image.FunctionAround(site);
  const size_t index = IndexOf(function, site);
  if (index == function.size() || !DescribeForAgent(function[index])) return;
  if (const std::optional<Window> window = image.WindowAt(function, {index})) {
    InstallAccesses(memory, *window, image.bias(), sites);
  }
}

// A short instruction that was moved there has a no-op behind it, to make room.
void PatchInTrampoline(LeaderSegmentMemory& memory, uint64_t site) {
  std::string code(kMaxInstructionSize, '\0');
  memory.task().tracee().Read(site, code.data(), code.size());
  Window window = {{DecodeInstruction(code, site)}};
  const size_t size = window.instructions.front().bytes.size();
  if (size < kDetourSize) {
    const Instruction& filler =
        window.instructions.emplace_back(DecodeInstruction(code.substr(size), site + size));
    if (filler.id != X86_INS_NOP || filler.end() != site + kDetourSize) return;
  }
  if (DescribeForAgent(window.instructions.front())) InstallAccesses(memory, window, 0, {site});
}

void PatchBulkFunction(LeaderSegmentMemory& memory, const MappedImage& image, AccessOrigin name,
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
  Install(memory, *window, image.bias(), [&](const Instruction& instruction, Assembler& out) {
    if (&instruction == &window->instructions.front())
      WriteBulkTrampoline(name, instruction, has_result, out);
    out.MoveWithRoom(instruction);
  });
}

bool IsLibc(const Mapping& mapping) {
  const std::string name = mapping.name.substr(mapping.name.rfind('/') + 1);
  return name.starts_with("libc.so") || name.starts_with("libc-") || name.starts_with("ld-musl-");
}

void PatchBulkFunctions(LeaderSegmentMemory& memory, const Mapping& mapping) {
  const std::shared_ptr<const MappedFile> file = MappedImage::FileOf(mapping);
  if (file == nullptr) return;
  const std::vector<BulkFunction> functions = FindBulkFunctions(file->fd.get(), IsLibc(mapping));
  if (functions.empty()) return;
  const std::optional<MappedImage> image = OpenImage(memory, mapping);
  if (!image) return;
  for (const BulkFunction& found : functions) {
    const uint64_t entry =
        found.indirect
            ? memory.task().tracee().Read<uint64_t>(found.address + image->bias()).value_or(0) -
                  image->bias()
            : found.address;
    PatchBulkFunction(memory, *image, found.function, entry);
  }
}

}  // namespace

bool IsNearlyHot(const SegmentSites& sites, uint64_t site) {
  const auto found = sites.counts.find(site);
  return found != sites.counts.end() && found->second == kHotFaults - 1;
}

void PatchAccessIfHot(LeaderSegmentMemory& memory, uint64_t site) {
  if (!memory.setup().run.uses_agent()) return;
  SegmentSites& known = memory.sites();
  uint32_t& count = known.counts[site];
  if (count == kHotFaults || ++count != kHotFaults) return;
  const auto moved = known.origins.find(site);
  const uint64_t origin = moved != known.origins.end() ? moved->second : site;
  const std::optional<Mapping> mapping = MappingAt(memory.task(), origin);
  const std::optional<MappedImage> image = mapping ? OpenImage(memory, *mapping) : std::nullopt;
  if (image) {
    memory.registry().Remember(image->file(), origin - image->bias());
  }
  if (memory.leading().space_state().trampolines.Contains(site)) {
    PatchInTrampoline(memory, site);
  } else if (image) {
    PatchInImage(memory, *image, site - image->bias(), {site - image->bias()});
  }
}

void PatchKnownAccesses(LeaderSegmentMemory& memory) {
  SegmentSites& known = memory.sites();
  const ShmProfile& profile = memory.registry().profile();
  if (!memory.setup().run.uses_agent() || (known.has_bulk && profile.empty())) return;
  const std::vector<Mapping> maps = MappingsOf(memory.task());
  // A static program has the functions itself.
  const bool has_libc = std::ranges::any_of(maps, IsLibc);
  const bool wants_bulk = !std::exchange(known.has_bulk, true);
  for (const Mapping& mapping : maps) {
    if (wants_bulk && IsLibc(mapping) == has_libc) PatchBulkFunctions(memory, mapping);
    const std::shared_ptr<const MappedFile> file = MappedImage::FileOf(mapping);
    const std::set<uint64_t>* sites = file != nullptr ? profile.SitesOf(file->sha256) : nullptr;
    const std::optional<MappedImage> image =
        sites != nullptr ? OpenImage(memory, mapping) : std::nullopt;
    if (!image) continue;
    // Another thread may add to the profile while a patch waits.
    const std::set<uint64_t> wanted = *sites;
    for (const uint64_t site : wanted) {
      if (std::exchange(known.counts[site + image->bias()], kHotFaults) != kHotFaults) {
        PatchInImage(memory, *image, site, wanted);
      }
    }
  }
}

}  // namespace mvx
