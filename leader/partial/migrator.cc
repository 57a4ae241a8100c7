#include "leader/partial/migrator.h"

#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/log.h"
#include "kernel/fd_injector.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

constexpr size_t kPagesPerEvent = 64;

void SetArea(Range range, wire::Area& area) {
  area.set_address(range.start);
  area.set_size(range.size());
}

void Protect(LeaderTask& task, Range range, int protection) {
  if (IsError(task.tracee().Run(
          {SYS_mprotect, {range.start, range.size(), static_cast<uint64_t>(protection)}}))) {
    task.Fail("cannot change the protection of the program's shared memory around a gate");
  }
}

}  // namespace

Migrator::Migrator(const PartialParts& parts, PartialSpace& space, ThreadId stream)
    : parts_(parts),
      space_(space),
      stream_(stream != ThreadId::kRun ? stream : parts.numbering.NewThread()) {
  wire::Event event;
  if (stream == ThreadId::kRun) {
    event.mutable_partial()->set_birth(static_cast<uint64_t>(stream_));
    parts_.link.Add(ThreadId::kRun, event);
  }
  *event.mutable_exec() = space.blank();
  event.mutable_exec()->set_turn_group(parts.numbering.NewTurnGroup());
  Send(std::move(event));
}

Migrator::~Migrator() {
  wire::Event event;
  event.mutable_killed()->add_threads(static_cast<uint64_t>(stream_));
  parts_.link.Add(ThreadId::kRun, std::move(event));
}

void Migrator::Send(wire::Event event) { parts_.link.Add(stream_, std::move(event)); }

void Migrator::StartTracking(LeaderTask& task) {
  UniqueFd userfault;
  const char* method = std::getenv("MVX_DIRTY_PAGES");
  if (method == nullptr || strcmp(method, "compare") != 0) {
    if (const int64_t fd = task.tracee().Run(DirtyPages::UserfaultCall()); fd >= 0) {
      userfault = BorrowDescriptor(task.process().pid, task.tracee().tid(), static_cast<int>(fd))
                      .value_or(UniqueFd());
      task.tracee().Run({SYS_close, {static_cast<uint64_t>(fd)}});
    }
  }
  if (!dirty_.emplace(task.tracee().tid(), std::move(userfault)).kernel_tracks()) {
    LogInfo(
        "the kernel does not track written pages, so each gate reads all the program's memory.");
  }
}

void Migrator::OnPoked(Range range) {
  for (uint64_t page = PageDown(range.start); page < range.end && dirty_; page += kPageSize)
    due_.push_back(page);
}

void Migrator::OnDeclared(Range target) {
  if (untranslated_.empty()) return;
  declared_.push_back(target);
}

Range Migrator::DeadStack(LeaderTask& task) const {
  constexpr uint64_t kRedZone = 128;
  const uint64_t end = task.regs().rsp - kRedZone;
  return stack_.Contains(end) ? Range{stack_.start, end} : Range();
}

void Migrator::SendPages(LeaderTask& task) {
  const pid_t tid = task.tracee().tid();
  std::vector<uint64_t> pages = dirty_->Take(tid);
  // A stack grows without a call.
  const auto is_new = [this](uint64_t page) { return pieces_.Find(page) == nullptr; };
  if (is_new(task.regs().rsp) || std::ranges::any_of(pages, is_new)) CompareMappings(task);
  if (!declared_.empty()) {
    const std::set<uint64_t> again = std::exchange(untranslated_, {});
    pages.insert(pages.end(), again.begin(), again.end());
  }
  pages.insert(pages.end(), due_.begin(), due_.end());
  due_ = std::vector<uint64_t>();
  std::erase_if(pages, [this](uint64_t page) {
    const auto* piece = pieces_.Find(page);
    return piece == nullptr || piece->value.concealed;
  });
  std::ranges::sort(pages);
  pages.erase(std::ranges::unique(pages).begin(), pages.end());

  const Range dead = DeadStack(task);
  const auto contents =
      std::make_unique_for_overwrite<PageWords[]>(std::min(pages.size(), kPagesPerEvent));
  for (std::span<const uint64_t> rest = pages; !rest.empty();) {
    const std::span<const uint64_t> part = rest.first(std::min(rest.size(), kPagesPerEvent));
    rest = rest.subspan(part.size());
    dirty_->io().Read(tid, part, contents.get());
    // What is read from a dying process is zeros.
    task.tracee().CheckAlive();
    wire::Event event;
    wire::Migration& migration = *event.mutable_partial()->mutable_migration();
    migration.set_guard(space_.pointers().guard());
    for (const Range target : declared_) SetArea(target, *migration.add_declared());
    // Training may learn a target that the replica has from earlier, untranslated.
    if (parts_.run.learns()) SetArea({0, ~uint64_t{0}}, *migration.add_declared());
    for (size_t i = 0; i < part.size(); ++i) {
      space_.traps().RemoveFrom(part[i], contents[i]);
      if (space_.pointers().Describe(part[i], contents[i], dead, *migration.add_pages()))
        untranslated_.insert(part[i]);
    }
    Send(std::move(event));
    parts_.lockstep.AwaitRoom();
  }
  declared_.clear();
}

void Migrator::AddSignalState(LeaderTask& task, const std::string& stack,
                              wire::GateEnter& enter) const {
  SignalActions sent = actions_;
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    const SignalAction& action = (*task.process().actions)[signal];
    if (memcmp(&action, &sent[signal], sizeof action) == 0) continue;
    (*enter.mutable_signal_actions())[signal].assign(reinterpret_cast<const char*>(&action),
                                                     sizeof action);
  }
  if (stack != signal_stack_) enter.set_signal_stack(stack);
  enter.set_signal_mask(task.signals().mask());
}

void Migrator::Restrict(LeaderTask& task) const {
  for (const auto& [range, memory] : foreign_.Within()) {
    if (memory.in_gates() != memory.protection) Protect(task, range, memory.in_gates());
  }
}

void Migrator::AfterGate(LeaderTask& task, const std::string& stack) {
  for (const auto& [range, memory] : foreign_.Within()) {
    if (memory.in_gates() != memory.protection) Protect(task, range, memory.protection);
  }
  dirty_->Notice(task.tracee().tid());
  actions_ = *task.process().actions;
  signal_stack_ = stack;
}

}  // namespace mvx
