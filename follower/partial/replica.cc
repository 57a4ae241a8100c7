#include "follower/partial/replica.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "follower/task/divergence.h"
#include "follower/task/mappings.h"
#include "kernel/syscalls/results.h"
#include "monitor/explain/explain.h"

namespace mvx {

namespace {

constexpr size_t kMaxMissing = 1024;
constexpr int kMaxPagesAtOnce = 1024;
// How far beyond a pointer a program may reach for a member or an element.
constexpr uint64_t kMemberReach = 4 * kPageSize;
constexpr size_t kMaxSuspects = 3;

constexpr char kProfileRemedy[] =
    "If the program stores that pointer itself, train again with --partial-learn on input that "
    "makes it do so, or "
    "declare it with mvx_declare_pointer.";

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

bool Replica::StandsAt(uint64_t instruction, uint64_t stack_pointer) {
  const Layout& layout = task_.variant().layout();
  return layout.ToLeader(task_.regs().rip) == LeaderAddress(instruction) &&
         layout.ToLeader(task_.regs().rsp) == LeaderAddress(stack_pointer);
}

bool Replica::LeavesAt(wire::GateLeave::Place place) {
  const wire::PartialEvent& event = NextEvent();
  if (!event.has_leave() || event.leave().place() != place) return false;
  if (place == wire::GateLeave::INTERLUDE) task_.SettleInterruption(nullptr);
  if (!StandsAt(event.leave().instruction(), event.leave().stack_pointer())) {
    if (place == wire::GateLeave::FAULT) return false;
    DivergeAt(task_, DivergenceKind::kCall, absl::StrFormat("stops at %#x", task_.regs().rip));
  }
  if (event.leave().has_result()) CheckResult(event.leave());
  contexts_[context_] = {task_.regs(),
                         place != wire::GateLeave::TRAP ? task_.tracee().ExtendedRegisters() : ""};
  inside_ = false;
  task_.stream().Pop();
  return true;
}

// A function without a result leaves anything in rax, also an old address that was never
// translated.
void Replica::CheckResult(const wire::GateLeave& leave) {
  const uint64_t own = task_.regs().rax;
  if (task_.variant().layout().ToLeader(own) == LeaderAddress(leave.result()) ||
      (own == leave.result() && !leave.returns_function()))
    return;
  if (own == leave.result()) fault_ = own;
  DivergeAt(task_, DivergenceKind::kData, absl::StrFormat("leaves the gate, returning %#x", own));
}

bool Replica::OnStop(Stop stop) {
  fault_.reset();
  if (stop != Stop::kSignal || task_.AgentOffset()) return false;
  const siginfo_t info = task_.tracee().SignalInfo();
  if (const std::optional<uint64_t> trap = traps_.Identify(task_, info)) {
    OnTrap(*trap);
    return true;
  }
  if (info.si_signo != SIGSEGV || !IsFault(info)) return false;
  fault_ = reinterpret_cast<uint64_t>(info.si_addr);
  if (!LeavesAt(wire::GateLeave::FAULT)) return false;
  task_.signals().UndoTrap(SIGSEGV);
  return true;
}

void Replica::OnTrap(uint64_t address) {
  if (LeavesAt(wire::GateLeave::TRAP)) return;
  const wire::PartialEvent& event = NextEvent();
  if (!event.has_pass() || !StandsAt(event.pass().instruction(), event.pass().stack_pointer())) {
    DivergeAt(task_, DivergenceKind::kCall,
              absl::StrFormat("reaches the edge of the gate at %#x", address));
  }
  const wire::GatePass& pass = event.pass();
  SetTraps(pass.traps());
  if (pass.skips()) {
    task_.regs().rip += kGateMarkSize;
  } else if (std::ranges::count(pass.traps(), pass.instruction()) != 0) {
    traps_.StepOver(task_);
  }
  task_.stream().Pop();
}

void Replica::SetTraps(const google::protobuf::RepeatedField<uint64_t>& leaders) {
  std::vector<uint64_t> wanted;
  for (const uint64_t address : leaders) wanted.push_back(OwnRange(task_, address, 1).start);
  std::ranges::sort(wanted);
  for (const uint64_t address : traps_.Armed()) {
    if (!std::ranges::binary_search(wanted, address)) traps_.Lift(task_, address);
  }
  for (const uint64_t address : wanted) {
    if (!traps_.Arm(task_, address)) task_.Reject("a gate where there is no code");
  }
}

void Replica::Explain(wire::Mismatch& mismatch,
                      const std::function<std::string(uint64_t)>& describe) const {
  mismatch.set_thread(thread_);
  wire::Divergence& divergence = *mismatch.mutable_divergence();
  const auto name = [&](uint64_t pointer) {
    const std::string symbol = describe(pointer);
    return symbol.empty() ? absl::StrFormat("%#x", pointer) : symbol;
  };
  std::optional<uint64_t> used;
  for (const uint64_t pointer : missing_) {
    if (fault_ && *fault_ - pointer < (*fault_ == task_.regs().rip ? 1 : kMemberReach))
      used = std::max(used.value_or(0), pointer);
  }
  if (used) {
    divergence.set_hint(
        absl::StrCat("The gate used a pointer to ", name(*used),
                     ", which is missing from the profile and so was not translated. ",
                     kProfileRemedy, " If not, it came from the input, as in an attack."));
  } else if (!missing_.empty() && divergence.hint().ends_with(kGeneralHint)) {
    std::vector<std::string> names;
    for (size_t i = 0; i < std::min(missing_.size(), kMaxSuspects); ++i)
      names.push_back(name(missing_[i]));
    absl::StrAppend(divergence.mutable_hint(),
                    " The cause may also be a pointer that is missing from the profile, and so was "
                    "not translated. The latest point to ",
                    absl::StrJoin(names, "; "), ". ", kProfileRemedy);
  }
}

}  // namespace mvx
