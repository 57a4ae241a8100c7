#include "leader/parallel/instrumentation.h"

#include <sys/mman.h>

#include <vector>

#include "absl/strings/str_format.h"
#include "agents/rewrite/sync/sites.h"
#include "agents/rewrite/sync/trampolines.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

constexpr size_t kMaxKnown = 1024;

// The windows of one segment that a mapping holds.
struct Part {
  // What turns an address of the file's into one of the leader's.
  uint64_t bias = 0;
  std::vector<const Window*> windows;
};

std::vector<Part> PartsIn(const SyncSites& sites, const wire::Mapping& mapping) {
  std::vector<Part> parts;
  const Range mapped = Span(mapping.address(), mapping.size());
  for (const SyncSites::Segment& segment : sites.segments) {
    Part part = {mapping.address() - mapping.offset() + segment.offsets.start - segment.address,
                 {}};
    for (const Window& window : sites.windows) {
      const Range range = {window.instructions.front().address, window.instructions.back().end()};
      if (Span(segment.address, segment.offsets.size()).Contains(range.start) &&
          mapped.Contains(range.start + part.bias) && mapped.Contains(range.end - 1 + part.bias)) {
        part.windows.push_back(&window);
      }
    }
    if (!part.windows.empty()) parts.push_back(std::move(part));
  }
  return parts;
}

// Adds the parts' detours to `patcher`, with trampolines from `room` on. Empty if they are out of
// reach.
std::optional<std::string> WriteDetours(const SyncSites& sites, const std::vector<Part>& parts,
                                        uint64_t room, Patcher& patcher) {
  std::string trampolines;
  for (const Part& part : parts) {
    Assembler out(room + trampolines.size() - part.bias);
    for (const Window* window : part.windows) {
      const Detour detour = WriteDetour(*window, out, [&](const Instruction& instruction) {
        const auto site = sites.sites.find(instruction.address);
        if (site == sites.sites.end()) return out.MoveWithRoom(instruction);
        WriteSyncTrampoline(site->second, instruction, out);
      });
      if (detour.bytes.empty()) return std::nullopt;
      patcher.Poke(window->instructions.front().address + part.bias, detour.bytes);
      for (const auto& [from, to] : detour.redirects)
        patcher.Redirect(from + part.bias, to + part.bias);
    }
    trampolines += out.code();
  }
  return trampolines;
}

}  // namespace

std::shared_ptr<const SyncSites> Instrumenter::SitesOf(Task& task, const wire::File& file) {
  if (const auto found = known_.find(file.sha256()); found != known_.end()) return found->second;
  const std::shared_ptr<const MappedFile> mapped = task.variant().files().ByHash(file.sha256());
  const std::optional<ElfCode> code =
      mapped != nullptr ? ElfCode::Open(mapped->fd.get()) : std::nullopt;
  auto sites = std::make_shared<const SyncSites>(code ? FindSyncSites(*code) : SyncSites());
  if (!sites->unsupported.empty()) {
    ledger_.WarnOnce(
        file.name(),
        absl::StrFormat(
            "%s has an atomic instruction at %#x of a form that mvx cannot order.\nIf the run "
            "diverges, use --threads serial.",
            file.name(), *sites->unsupported.begin()));
  }
  if (known_.size() == kMaxKnown) known_.clear();
  return known_[file.sha256()] = std::move(sites);
}

std::optional<wire::Patch> Instrumenter::Instrument(Task& task, Trampolines& trampolines,
                                                    SyncCoverage& coverage,
                                                    const wire::Mapping& mapping) {
  if (!enabled_ || !(mapping.protection() & PROT_EXEC) || (mapping.flags() & MAP_SHARED) ||
      mapping.file().sha256().empty()) {
    return std::nullopt;
  }
  const std::shared_ptr<const SyncSites> sites = SitesOf(task, mapping.file());
  coverage.has_libc |= sites->has_libc;
  const std::vector<Part> parts = PartsIn(*sites, mapping);
  if (parts.empty()) return std::nullopt;

  // A first pass measures the trampolines.
  Patcher trial(task, trampolines);
  std::optional<std::string> code = WriteDetours(*sites, parts, mapping.address(), trial);
  Patcher patcher(task, trampolines);
  const std::optional<uint64_t> room =
      code ? patcher.TakeRoom(mapping.address(), code->size()) : std::nullopt;
  if (room) code = WriteDetours(*sites, parts, *room, patcher);
  if (!room || !code) {
    task.Fail(absl::StrCat("there is no room beside ", mapping.file().name(),
                           " for the code that orders its threads.\nUse --threads serial."));
  }
  patcher.Poke(*room, *code);
  return patcher.Apply();
}

void Instrumenter::CheckForLibc(const SyncCoverage& coverage) {
  if (!enabled_ || coverage.has_libc) return;
  ledger_.WarnOnce(
      "libc",
      "the program starts threads, but mvx cannot find glibc's functions in it, so only its atomic "
      "instructions are ordered.\nKeep the symbols of a static program, or use --threads serial.");
}

}  // namespace mvx
