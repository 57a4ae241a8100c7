#include "leader/patching/loader_patch.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "agents/rewrite/code_fixes.h"
#include "agents/rewrite/cpuid_table.h"
#include "leader/patching/counter_sites.h"
#include "leader/patching/syscall_sites.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

constexpr size_t kMaxLoaders = 16;
constexpr size_t kMaxSites = 96;
constexpr uint64_t kMaxCodeSize = uint64_t{16} << 10;

bool IsTrapped(const Instruction& instruction) {
  return instruction.bytes == kCpuid || IsCounter(instruction);
}

// Puts a patch together, without changing the process.
class PatchDraft {
 public:
  PatchDraft(const LoaderPatch::Target& target, uint64_t room) : target_(target), room_(room) {
    code_ = WriteCpuidTable(
        [&](uint32_t leaf, uint32_t subleaf) { return target.cpu.Cpuid(leaf, subleaf); });
  }

  void Add(uint64_t site) {
    const uint64_t free = room_ + code_.size();
    if (const std::optional<SitePatch> call = PlanSyscallSite(target_.task, site, free)) {
      const Range replaced = {call->address, site + kSyscallInstructionSize};
      Keep(replaced, {call->jump, {}}, call->trampoline);
    } else if (const std::optional<Mapping> mapping = MappingAt(target_.task, site)) {
      if (const auto image = MappedImage::Open(target_.task, target_.images, *mapping))
        AddTrapped(*image, site - image->bias());
    }
  }

  wire::Patch Finish() && {
    Poke(room_, std::move(code_));
    return std::move(patch_);
  }

 private:
  bool IsUsed(Range range) const {
    return std::ranges::any_of(used_, [range](Range used) { return used.Overlaps(range); });
  }

  // `site` is an address of the file's.
  void AddTrapped(const MappedImage& image, uint64_t site) {
    const uint64_t bias = image.bias();
    std::vector<Instruction> function = image.FunctionAround(site);
    for (Instruction& instruction : function) {
      if (IsTrapped(instruction)) instruction.flow = Instruction::kOn;
      if (IsUsed(Span(instruction.address + bias, 1))) instruction.flow = Instruction::kFixed;
    }
    const size_t index = IndexOf(function, site);
    if (index == function.size() || !IsTrapped(function[index])) return;
    const std::optional<Window> window = image.WindowAt(function, {index});
    if (!window) return;
    Assembler out(room_ + code_.size() - bias);
    Detour detour = WriteDetour(*window, out, [&](const Instruction& instruction) {
      if (instruction.bytes == kCpuid) return CallCpuidTable(room_ - bias, out);
      MoveOrReadCounter(instruction, out);
    });
    for (auto& redirect : detour.redirects)
      redirect = {redirect.first + bias, redirect.second + bias};
    Keep({window->instructions.front().address + bias, window->instructions.back().end() + bias},
         detour, out.code());
  }

  void Keep(Range replaced, const Detour& detour, const std::string& trampoline) {
    if (detour.bytes.empty() || IsUsed(replaced) || code_.size() + trampoline.size() > kMaxCodeSize)
      return;
    used_.push_back(replaced);
    code_ += trampoline;
    Poke(replaced.start, detour.bytes);
    for (const auto& [from, to] : detour.redirects) {
      wire::Redirect& redirect = *patch_.add_redirects();
      redirect.set_from(from - target_.base);
      redirect.set_to(to - target_.base);
    }
  }

  void Poke(uint64_t address, std::string bytes) {
    wire::Poke& poke = *patch_.add_pokes();
    poke.set_address(address - target_.base);
    poke.set_bytes(std::move(bytes));
  }

  const LoaderPatch::Target& target_;
  const uint64_t room_;
  std::string code_;
  std::vector<Range> used_;
  wire::Patch patch_;
};

}  // namespace

void LoaderPatch::AddSite(uint64_t address) {
  if (sites_.size() < kMaxSites && sites_.insert(address).second) room_.reset();
}

std::optional<wire::Patch> LoaderPatch::Apply(const Target& target) {
  if (sites_.empty()) return std::nullopt;
  const uint64_t base = target.base;
  Patcher patcher(target.task, target.trampolines);
  const std::optional<uint64_t> room = patcher.TakeRoom(base, kMaxCodeSize);
  if (!room) return std::nullopt;
  if (room_ != *room - base) {
    PatchDraft draft(target, *room);
    for (const uint64_t site : sites_) draft.Add(base + site);
    made_ = std::move(draft).Finish();
    room_ = *room - base;
  }
  for (const wire::Poke& poke : made_.pokes()) patcher.Poke(base + poke.address(), poke.bytes());
  for (const wire::Redirect& redirect : made_.redirects())
    patcher.Redirect(base + redirect.from(), base + redirect.to());
  return patcher.Apply();
}

std::shared_ptr<LoaderPatch> LoaderPatches::For(const std::string& sha256) {
  if (patches_.size() == kMaxLoaders && !patches_.contains(sha256)) patches_.clear();
  std::shared_ptr<LoaderPatch>& patch = patches_[sha256];
  if (patch == nullptr) patch = std::make_shared<LoaderPatch>();
  return patch;
}

}  // namespace mvx
