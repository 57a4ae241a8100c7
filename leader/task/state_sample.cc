#include "leader/task/state_sample.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "agents/rewrite/assembler.h"
#include "base/random.h"
#include "base/unique_fd.h"
#include "kernel/dirty_pages.h"
#include "kernel/proc.h"
#include "monitor/memory/task_memory.h"
#include "monitor/task/meeting.h"

namespace mvx {

namespace {

constexpr size_t kStackPages = 8;
// A function may use this much below the stack pointer.
constexpr uint64_t kRedZone = 128;

// The pages of the program's that it may have written, and can write without a call. A follower
// patches code for its search, so that is left out.
std::optional<std::vector<uint64_t>> DataPages(Task& task) {
  const UniqueFd pagemap(
      open(ProcPath(task.tracee().tid(), "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<uint64_t> pages;
  for (const Mapping& mapping : MappingsOf(task)) {
    if ((mapping.protection & (PROT_WRITE | PROT_EXEC)) != PROT_WRITE ||
        mapping.range.Overlaps(task.variant().layout().reserved())) {
      continue;
    }
    (mapping.shared ? AddTouchedPages : AddOwnPages)(pagemap.get(), mapping.range, pages);
    if (pages.size() > StateSample::kMaxSize / kPageSize) return std::nullopt;
  }
  if (pages.empty()) return std::nullopt;
  return pages;
}

void Fill(wire::SampledWords& words, std::span<const uint64_t> now, const uint64_t* before) {
  for (size_t i = 0; i < now.size(); ++i) {
    words.add_values(now[i]);
    words.add_changed(now[i] != (before != nullptr ? before[i] : 0));
  }
}

}  // namespace

std::optional<StateSample> StateSample::Take(Task& task) {
  std::optional<std::vector<uint64_t>> pages = DataPages(task);
  // The copy must not be what makes the host run out of memory.
  if (!pages || pages->size() * kPageSize > AvailableMemory() / 4) return std::nullopt;
  StateSample sample;
  sample.registers_ = RegisterWords(task.tracee());
  sample.pages_ = *std::move(pages);
  sample.contents_.resize(sample.pages_.size());
  PageIo(task.tracee().tid()).Read(task.tracee().tid(), sample.pages_, sample.contents_.data());
  return sample;
}

void StateSample::Look(Task& task) {
  const uint64_t unknown = RandomWord();
  const auto forget = [unknown](std::span<uint64_t> before, std::span<const uint64_t> now) {
    for (size_t i = 0; i < before.size(); ++i) before[i] = before[i] == now[i] ? now[i] : unknown;
  };
  forget(registers_, RegisterWords(task.tracee()));
  const PageIo io(task.tracee().tid());
  PageWords now;
  for (size_t i = 0; i < pages_.size(); ++i) {
    io.Read(task.tracee().tid(), {&pages_[i], 1}, &now);
    forget(contents_[i], now);
  }
}

const PageWords* StateSample::Before(uint64_t page) const {
  const auto found = std::ranges::lower_bound(pages_, page);
  return found != pages_.end() && *found == page ? &contents_[found - pages_.begin()] : nullptr;
}

std::optional<wire::Meeting> StateSample::Describe(Task& task) const {
  const std::optional<std::vector<uint64_t>> pages = DataPages(task);
  if (!pages) return std::nullopt;
  Tracee& tracee = task.tracee();
  const PageIo io(tracee.tid());
  // What lies below the stack pointer is left from handlers too, whose frames differ between hosts.
  const uint64_t top = (tracee.regs.rsp - kRedZone) / sizeof(uint64_t) * sizeof(uint64_t);
  const Range stack = MappingAt(task, tracee.regs.rsp).value_or(Mapping()).range;
  const Range live = {PageDown(top), std::min(stack.end, PageDown(top) + kStackPages * kPageSize)};

  std::set<uint64_t> chosen;
  std::vector<uint64_t> changed;
  std::vector<PageWords> contents(64);
  for (std::span<const uint64_t> rest = *pages; !rest.empty();) {
    const std::span<const uint64_t> part = rest.first(std::min(rest.size(), contents.size()));
    rest = rest.subspan(part.size());
    io.Read(tracee.tid(), part, contents.data());
    for (size_t i = 0; i < part.size(); ++i) {
      const PageWords* before = Before(part[i]);
      if (live.start <= part[i] && part[i] < live.end) {
        chosen.insert(part[i]);
      } else if (contents[i] != (before != nullptr ? *before : PageWords())) {
        changed.push_back(part[i]);
      }
    }
  }
  const size_t count = std::min(changed.size(), kMaxMeetingPages - kStackPages);
  for (size_t i = 0; i < count; ++i) chosen.insert(changed[i * changed.size() / count]);

  wire::Meeting meeting;
  meeting.set_address(tracee.regs.rip);
  std::string& code = *meeting.mutable_code();
  code.resize(kDetourSize);
  code.resize(tracee.Read(tracee.regs.rip, code.data(), code.size()));
  const GuardValues guards = GuardsOf(tracee);
  meeting.set_canary(guards.canary);
  meeting.set_pointer_guard(guards.pointer_guard);
  Fill(*meeting.mutable_registers(), RegisterWords(tracee), registers_.data());
  for (const uint64_t page : chosen) {
    io.Read(tracee.tid(), {&page, 1}, contents.data());
    const size_t first = page == PageDown(top) ? (top - page) / sizeof(uint64_t) : 0;
    const PageWords* before = Before(page);
    wire::SampledWords& words = *meeting.add_memory();
    words.set_address(page + first * sizeof(uint64_t));
    Fill(words, std::span(contents[0]).subspan(first),
         before != nullptr ? before->data() + first : nullptr);
  }
  return meeting;
}

}  // namespace mvx
