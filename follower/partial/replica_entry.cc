// Brings a replica to the state in which the leader enters a gate.

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <vector>

#include "follower/partial/replica.h"
#include "follower/task/mappings.h"
#include "follower/task/mirror.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

constexpr size_t kMaxMissing = 1024;
constexpr int kMaxPagesAtOnce = 1024;

}  // namespace

WordMerger Replica::Merger() {
  const Layout& layout = task_.variant().layout();
  return {layout,
          guard_,
          {},
          [this, moved = layout.own_window != layout.leader_window](uint64_t pointer) {
            if (!moved) return;
            std::erase(missing_, pointer);
            missing_.push_front(pointer);
            if (missing_.size() > kMaxMissing) missing_.pop_back();
          }};
}

Phase Replica::BeforeResume(int /*signal*/) {
  while (!inside_) {
    const wire::PartialEvent& event = NextEvent();
    if (event.has_enter()) {
      const bool attention = event.enter().attention();
      Enter(event.enter());
      task_.stream().Pop();
      return InterludeIf(attention);
    }
    if (event.has_migration()) {
      Migrate(event.migration());
    } else {
      const wire::Patch& patch = task_.Expect(wire::Event::kPatch).patch();
      traps_.Forget(OwnRange(task_, patch.mapping().address(), patch.mapping().size()));
      MirrorPatch(task_, patch);
    }
    task_.stream().Pop();
  }
  return Phase::kProgram;
}

void Replica::Migrate(const wire::Migration& migration) {
  Tracee& tracee = task_.tracee();
  for (const wire::Area& area : migration.unmapped()) {
    const Range range = OwnRange(task_, area.address(), area.size());
    traps_.Forget(range);
    tracee.Run({SYS_munmap, {range.start, range.size()}});
  }
  for (const wire::Area& area : migration.protections()) {
    const Range range = OwnRange(task_, area.address(), area.size());
    if (IsError(tracee.Run({SYS_mprotect, {range.start, range.size(), area.protection()}})))
      task_.Fail("cannot protect memory as the leader has");
  }
  if (migration.pages().empty()) return;
  if (migration.pages_size() > kMaxPagesAtOnce) task_.Reject("too many pages at once");

  guard_ = migration.guard();
  WordMerger merger = Merger();
  for (const wire::Area& area : migration.declared())
    merger.declared.push_back(Span(area.address(), area.size()));
  std::vector<uint64_t> addresses;
  for (const wire::Words& page : migration.pages()) {
    addresses.push_back(OwnRange(task_, PageDown(page.address()), kPageSize).start);
    traps_.Forget(Span(addresses.back(), kPageSize));
  }
  const auto contents = std::make_unique_for_overwrite<PageWords[]>(addresses.size());
  if (!io_) io_.emplace(tracee.tid());
  io_->Read(tracee.tid(), addresses, contents.get());
  // A page that only the last gate has written is up to date already.
  size_t changed = 0;
  for (int i = 0; i < migration.pages_size(); ++i) {
    PageWords merged = contents[i];
    if (!merger.Merge(migration.pages(i), merged)) task_.Reject("a damaged page");
    if (merged == contents[i]) continue;
    contents[changed] = merged;
    addresses[changed++] = addresses[i];
  }
  addresses.resize(changed);
  if (!io_->Write(tracee.tid(), addresses, contents.get()))
    task_.Fail("cannot copy the leader's memory into the variant");
}

void Replica::Enter(const wire::GateEnter& enter) {
  if (enter.context() >= Zone::kMaxSlots) task_.Reject("a thread that cannot exist");
  thread_ = enter.thread();
  context_ = enter.context();
  task_.state().exit_duties.tid = enter.own_tid();
  task_.space_state().heap_end =
      task_.variant().layout().FromLeader(LeaderAddress(enter.heap_end()));
  SetSignalState(enter);
  SetReturns(enter);
  SetTraps(enter.traps());
  SetRegisters(enter);
  if (enter.has_call()) task_.Return({enter.call()}, static_cast<int64_t>(task_.regs().rax));
  inside_ = true;
}

void Replica::SetSignalState(const wire::GateEnter& enter) {
  const Layout& layout = task_.variant().layout();
  for (const auto& [signal, bytes] : enter.signal_actions()) {
    if (!IsSignal(signal) || bytes.size() != sizeof(SignalAction))
      task_.Reject("a damaged signal action");
    SignalAction& action = (*task_.process().actions)[signal] = Load<SignalAction>(bytes.data());
    action.handler = layout.FromLeader(LeaderAddress(action.handler));
    action.restorer = layout.FromLeader(LeaderAddress(action.restorer));
    task_.signals().InstallAction(signal, action);
  }
  if (enter.signal_stack().size() == sizeof(stack_t)) {
    auto stack = Load<stack_t>(enter.signal_stack().data());
    stack.ss_sp = reinterpret_cast<void*>(
        layout.FromLeader(LeaderAddress(reinterpret_cast<uint64_t>(stack.ss_sp))));
    task_.tracee().Write(task_.SpareMemory(), stack);
    // The kernel refuses while the thread is on the old one.
    task_.regs().rsp = 0;
    task_.tracee().Run({SYS_sigaltstack, {task_.SpareMemory()}});
  }
  if (enter.signal_mask() != task_.signals().mask()) task_.signals().SetMask(enter.signal_mask());
}

void Replica::SetReturns(const wire::GateEnter& enter) {
  if (enter.returns_size() > IOV_MAX) task_.Reject("too many callers");
  std::vector<uint64_t> values;
  std::vector<iovec> slots;
  for (const wire::StackSlot& slot : enter.returns()) {
    values.push_back(task_.variant().layout().FromLeader(LeaderAddress(slot.value())));
    slots.push_back(
        {reinterpret_cast<void*>(OwnRange(task_, slot.address(), sizeof(uint64_t)).start),
         sizeof(uint64_t)});
  }
  const iovec all = {values.data(), values.size() * sizeof(uint64_t)};
  if (!slots.empty())
    process_vm_writev(task_.tracee().tid(), &all, 1, slots.data(), slots.size(), 0);
}

void Replica::SetRegisters(const wire::GateEnter& enter) {
  const Layout& layout = task_.variant().layout();
  const auto earlier =
      enter.has_earlier_context() ? contexts_.find(enter.earlier_context()) : contexts_.end();
  GeneralValues general =
      earlier != contexts_.end() ? GeneralOf(earlier->second.regs) : GeneralValues();
  if (!Merger().Merge(enter.registers(), general) ||
      enter.vector_registers().size() != sizeof(user_fpregs_struct)) {
    task_.Reject("damaged registers");
  }
  user_regs_struct& regs = task_.regs();
  SetGeneral(general, regs);
  regs.rip = layout.FromLeader(LeaderAddress(enter.instruction()));
  regs.eflags = enter.flags();
  regs.fs_base = layout.FromLeader(LeaderAddress(enter.thread_pointer()));
  regs.orig_rax = ~uint64_t{0};

  const pid_t tid = task_.tracee().tid();
  int64_t result = 0;
  if (enter.resumes() && earlier != contexts_.end() && !earlier->second.extended.empty()) {
    std::string& extended = earlier->second.extended;
    const iovec state = {extended.data(), extended.size()};
    result = ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE, &state);
  } else {
    result = ptrace(PTRACE_SETFPREGS, tid, nullptr, enter.vector_registers().data());
  }
  if (result != 0) task_.Fail("cannot give the variant the leader's vector registers");
}

}  // namespace mvx
