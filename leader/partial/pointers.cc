#include "leader/partial/pointers.h"

#include <sys/mman.h>

#include <utility>

#include "base/log.h"
#include "kernel/dirty_pages.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

constexpr int kMaxCallers = 512;
constexpr size_t kMaxKnownTargets = size_t{1} << 16;

std::string SymbolName(const Module& module, uint64_t address) {
  const Module::Symbol* symbol = module.SymbolAt(address);
  return symbol != nullptr ? Escape(symbol->name) : "";
}

// Reads a stack a page at a time.
class StackReader {
 public:
  explicit StackReader(Tracee& tracee) : tracee_(tracee) {}

  // Returns the word at `address`, or zero if that is unreadable or not aligned.
  uint64_t At(uint64_t address) {
    if (std::exchange(start_, PageDown(address)) != start_ &&
        tracee_.Read(start_, &page_, kPageSize) == 0)
      page_ = {};
    return address % sizeof(uint64_t) == 0 ? page_[(address - start_) / sizeof(uint64_t)] : 0;
  }

 private:
  Tracee& tracee_;
  uint64_t start_ = 0;
  PageWords page_ = {};
};

}  // namespace

void Pointers::AddModule(const Module& module, uint64_t bias) {
  modules_.Set(Span(module.extent().start + bias, module.extent().size()), {&module, bias});
  known_targets_.clear();
}

void Pointers::Unmap(Range range) {
  for (const auto& [part, loaded] : modules_.Within(range)) {
    if (part.size() != loaded.module->extent().size()) continue;
    modules_.Erase(part);
    declared_.Erase(part);
    known_targets_.clear();
  }
}

void Pointers::NoteStart(Task& task) {
  const pid_t tid = task.tracee().tid();
  const DirtyPages memory(tid, UniqueFd());
  std::vector<uint64_t> pages;
  for (const Mapping& entry : MappingsOf(task)) {
    if (!entry.shared && (entry.protection & PROT_READ) &&
        !layout_.reserved().Contains(entry.range.start)) {
      memory.AddOwnPages(entry.range, pages);
    }
  }
  absl::flat_hash_map<uint64_t, uint64_t> words;
  PageWords content;
  for (const uint64_t page : pages) {
    memory.io().Read(tid, {&page, 1}, &content);
    for (size_t i = 0; i < content.size(); ++i) {
      if (layout_.images().Contains(content[i])) words[page + i * sizeof(uint64_t)] = content[i];
    }
  }
  at_start_ = std::make_shared<const absl::flat_hash_map<uint64_t, uint64_t>>(std::move(words));
}

std::optional<Range> Pointers::Declare(uint64_t address) {
  if (!layout_.images().Contains(address) || IsDeclared(address)) return std::nullopt;
  Range target = Span(address, 1);
  if (const auto* holder = modules_.Find(address)) {
    const auto [module, bias] = holder->value;
    const Range object = module->ObjectAt(address - bias);
    if (!module->IsCode(address - bias)) target = Span(object.start + bias, object.size());
  }
  declared_.Set(target, true);
  return target;
}

bool Pointers::IsLoaders(uint64_t address, uint64_t value) const {
  if (at_start_ != nullptr) {
    if (const auto word = at_start_->find(address);
        word != at_start_->end() && word->second == value)
      return true;
  }
  const auto* holder = modules_.Find(address);
  return holder != nullptr && holder->value.module->IsLoaderTable(address - holder->value.bias);
}

WordKind Pointers::Classify(uint64_t value, bool guarded, bool live) {
  const WordKind translated = guarded ? WordKind::kGuarded : WordKind::kTarget;
  if (known_targets_.contains(value) || IsDeclared(value)) return translated;
  const auto* holder = modules_.Find(value);
  if (holder == nullptr) return WordKind::kData;
  const Module& module = *holder->value.module;
  const uint64_t address = value - holder->value.bias;
  if (const Profile::Targets* targets = run_->profile().Find(module.id())) {
    if (guarded && targets->guarded.contains(address)) return translated;
    if (targets->functions.contains(address) || targets->objects.Find(address) != nullptr) {
      if (known_targets_.size() < kMaxKnownTargets) known_targets_.insert(value);
      return translated;
    }
  }
  if (!live || (module.IsCode(address) && !guarded && !module.IsEntry(address)))
    return WordKind::kData;
  if (!run_->learns()) return WordKind::kMissing;

  Profile::Targets& targets = run_->profile().Of(module.id(), Escape(module.name()));
  if (module.IsCode(address)) {
    (guarded ? targets.guarded : targets.functions)[address] = SymbolName(module, address);
  } else {
    targets.objects.Set(module.ObjectAt(address), SymbolName(module, address));
  }
  return translated;
}

bool Pointers::Describe(uint64_t address, std::span<const uint64_t> words, Range dead,
                        wire::Words& out) {
  out.set_address(address);
  SetContent(words, out);
  const Range images = layout_.images();
  bool untranslated = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const bool plain = images.Contains(words[i]);
    if (!plain && !images.Contains(Unguard(words[i], guard_))) continue;
    const uint64_t place = address + i * sizeof(uint64_t);
    if (input_.Find(place) != nullptr) continue;
    const WordKind kind =
        plain && IsLoaders(place, words[i])
            ? WordKind::kTarget
            : Classify(plain ? words[i] : Unguard(words[i], guard_), !plain, !dead.Contains(place));
    AddMark(i, kind, out);
    untranslated |= kind == WordKind::kMissing || kind == WordKind::kData;
  }
  return untranslated;
}

bool Pointers::IsFunction(uint64_t address) const {
  const auto* holder = modules_.Find(address);
  return holder != nullptr && holder->value.module->BeginsFunction(address - holder->value.bias);
}

// libdw supplies each frame's rule, but the walk is ours. libdwfl's unwinder yields return
// addresses without their slots, and guesses where it has no rule: a wrong slot would be
// translated.
void Pointers::AddReturns(Tracee& tracee, uint64_t limit, wire::GateEnter& enter) const {
  StackReader stack(tracee);
  uint64_t instruction = tracee.regs.rip;
  uint64_t rsp = tracee.regs.rsp;
  uint64_t rbp = tracee.regs.rbp;
  for (int depth = 0; depth < kMaxCallers; ++depth) {
    const auto* holder = modules_.Find(instruction);
    const std::optional<Module::FrameRule> rule =
        holder != nullptr ? holder->value.module->RuleAt(instruction - holder->value.bias)
                          : std::nullopt;
    // A function without unwind information has its return address on top as it begins.
    if (!rule && (depth > 0 || !IsFunction(instruction))) return;
    const Module::FrameRule frame = rule.value_or(Module::FrameRule());
    const uint64_t end = (frame.from_rbp ? rbp : rsp) + frame.size;
    const uint64_t slot = end - sizeof(uint64_t);
    if (slot < rsp || slot >= limit) return;
    if (frame.saved_rbp) rbp = stack.At(end + *frame.saved_rbp);
    rsp = end;
    wire::StackSlot& found = *enter.add_returns();
    found.set_address(slot);
    found.set_value(stack.At(slot));
    // The call may be its function's last instruction.
    instruction = found.value() - 1;
  }
}

}  // namespace mvx
