#include "monitor/task/task.h"

#include <asm/prctl.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstddef>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "agents/abi/turn.h"
#include "agents/embedded.h"
#include "base/status.h"
#include "kernel/syscalls/results.h"

namespace mvx {

Task::Task(Variant& variant, ThreadId id, pid_t tid)
    : variant_(variant), id_(id), tracee_(tid), signals_(*this) {
  auto process = std::make_shared<Process>();
  process->pid = tid;
  Join(std::move(process));
}

Task::~Task() {
  Task::LeaveSpace();
  std::erase(process_->threads, this);
}

void Task::Join(std::shared_ptr<Process> process) {
  if (process_ != nullptr) std::erase(process_->threads, this);
  process_ = std::move(process);
  process_->threads.push_back(this);
}

void Task::EnterSpace(std::shared_ptr<AddressSpace> space, AddressSpace::Lease lease) {
  space_ = std::move(space);
  lease_ = std::move(lease);
  tracee_.set_observer(&space_->map());
  turn().members.push_back(this);
  turn().page->members = turn().members.size();

  const Zone& zone = variant_.zone();
  Slot& state = slot();
  state.frame.self = zone.slot(lease_.index);
  state.frame.entry = zone.agent + AgentOffsets().entry;
  state.shm.access = zone.agent + ShmOffsets().access_entry;
  state.shm.bulk = zone.agent + ShmOffsets().bulk_entry;
  state.frame.stack_top = state.frame.self + offsetof(Slot, stack) + sizeof state.stack;
  state.setup.run_page = zone.run_page();
  state.setup.turn_page = zone.turn_page();
  state.setup.process_page = zone.process_page();
  state.setup.layout = variant_.layout();
  state.setup.index = static_cast<uint16_t>(lease_.index);
  // The first member of a group has the turn, with ticket 0.
  took_turn_ = turn().members.size() == 1;
  state.turn.claim = took_turn_ ? 0 : TurnClaim::kNone;
  mode_->OnNewSlot();
  ConfigureSlot(state);
}

void Task::LeaveSpace() {
  if (space_ == nullptr) return;
  std::erase(turn().members, this);
  turn().page->members = turn().members.size();
  tracee_.set_observer(nullptr);
  lease_ = {};
  space_ = nullptr;
}

uint64_t Task::SpareMemory() const {
  // The agent's stack never grows down this far.
  return variant_.zone().slot(lease_.index) + offsetof(Slot, stack);
}

bool Task::SharesWithOtherProcess() const {
  return has_space() && std::ranges::any_of(turn().members, [this](const Task* member) {
           return member->process_ != process_;
         });
}

std::optional<uint32_t> Task::AgentOffset() const {
  const uint64_t offset = tracee_.regs.rip - variant_.zone().agent;
  return offset < AgentCode().size() ? std::optional<uint32_t>(offset) : std::nullopt;
}

user_regs_struct Task::OutsideAgent(user_regs_struct regs) const {
  if (!variant_.layout().reserved().Contains(regs.rip)) return regs;
  const auto frame = Load<CallFrame>(std::end(slot().stack) - sizeof(CallFrame));
  // The agent has other ways in, with other frames.
  std::string site(kSyscallInstructionSize, '\0');
  ReadProcessMemory(tracee_.tid(), frame.rip - site.size(), site.data(), site.size());
  if (site != "\x0f\x05") return regs;
  std::tie(regs.rax, regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9, regs.rip) = std::tie(
      frame.rax, frame.rdi, frame.rsi, frame.rdx, frame.r10, frame.r8, frame.r9, frame.rip);
  std::tie(regs.rbx, regs.rbp, regs.r12, regs.r13, regs.r14, regs.r15) =
      std::tie(frame.rbx, frame.rbp, frame.r12, frame.r13, frame.r14, frame.r15);
  regs.rsp = slot().frame.program_stack;
  regs.orig_rax = ~uint64_t{0};
  return regs;
}

void Task::Fail(const std::string& reason) {
  // Most of what can fail here also does when the thread has just been killed.
  tracee_.CheckAlive();
  variant_.Fail(reason);
  Fiber::Abandon();
}

siginfo_t RunToFault(Tracee& tracee, bool steps) {
  for (int passed = 0;;) {
    const int signal = std::exchange(passed, 0);
    if ((steps ? tracee.Step(signal) : tracee.Resume(signal)) != Stop::kSignal) continue;
    const siginfo_t info = tracee.SignalInfo();
    if (IsFault(info)) return info;
    passed = tracee.HandleSignal();
  }
}

void AwaitTicket(std::shared_ptr<TurnPage> page, uint32_t ticket) {
  std::atomic<uint16_t>& waits = page->LaneOf(ticket).monitor_waits;
  ++waits;
  const absl::Cleanup done = [&waits] { --waits; };
  Fiber::Until([&] { return static_cast<int32_t>(page->serving.load() - ticket) >= 0; });
}

void Task::AwaitTurn(uint32_t ticket) {
  slot().sync.waits = true;
  AwaitTicket(turn().page, ticket);
  slot().sync.waits = false;
  took_turn_ = true;
}

void Task::GiveUpTurn() {
  took_turn_ = false;
  PassTurn(*turn().page, variant_.bell().page());
  slot().turn.claim = TurnClaim::kNone;
}

void Task::JoinTurn(std::shared_ptr<TurnGroup> group, bool with_agent) {
  mode().ReleaseClocks();
  turn().members.clear();
  slot().turn.claim = TurnClaim::kNone;
  group->members.push_back(this);
  group->page->members = group->members.size();
  Check(space_->JoinTurn(std::move(group), with_agent ? &tracee_ : nullptr));
}

absl::StatusOr<Task::ChildResources> Task::PrepareChild(const CloneRequest& request,
                                                        bool shares_memory, uint64_t turn_id) {
  std::shared_ptr<AddressSpace> space = space_;
  if (!(request.flags & CLONE_VM)) {
    MVX_ASSIGN_OR_RETURN(space, AddressSpace::Create(variant_.NewMap(), variant_.zone(), turn_id,
                                                     shares_memory ? space_->turn() : nullptr));
    space->Inherit(*space_);
  }
  MVX_ASSIGN_OR_RETURN(AddressSpace::Lease lease, AddressSpace::LeaseSlot(space, tracee_));
  return ChildResources{std::move(space), std::move(lease)};
}

void Task::BeginAsChild(Task& parent, const CloneRequest& request, ChildResources resources,
                        std::function<void()> life) {
  if (request.flags & CLONE_THREAD) {
    Join(parent.process_);
  } else if (request.flags & CLONE_SIGHAND) {
    process_->actions = parent.process_->actions;
  } else if (request.flags & CLONE_CLEAR_SIGHAND) {
    *process_->actions = SignalActions::Ignoring(parent.process_->actions->Ignored());
  } else {
    *process_->actions = *parent.process_->actions;
  }
  EnterSpace(std::move(resources.space), std::move(resources.lease));
  faults_ = parent.faults_;
  mode_->OnBirth(*parent.mode_, !(request.flags & CLONE_VM));
  tracee_.set_gadget(variant_.zone().agent + AgentOffsets().gadget);

  user_regs_struct context = parent.regs();
  context.rax = 0;
  context.gs_base = variant_.zone().slot(lease_.index);
  if (request.stack_top != 0) context.rsp = request.stack_top;
  if (request.flags & CLONE_SETTLS) context.fs_base = request.tls;
  Begin([this, context, mask = parent.signals_.mask(), forked = !(request.flags & CLONE_VM),
         life = std::move(life)] {
    tracee_.AwaitBirth();
    regs() = context;
    signals_.SetMask(mask);
    if (forked) Check(space_->InstallAfterFork(tracee_));
    life();
  });
}

void Task::Recall(const Memento& memento, Task& sibling, ChildResources resources) {
  Join(sibling.process_);
  EnterSpace(std::move(resources.space), std::move(resources.lease));
  tracee_.set_gadget(variant_.zone().agent + AgentOffsets().gadget);
  took_turn_ = memento.took_turn;
  interrupted_ = memento.interrupted;
}

void Task::EnterNewProgram(uint64_t turn_id) {
  LeaveSpace();
  process_->actions =
      std::make_shared<SignalActions>(SignalActions::Ignoring(process_->actions->Ignored()));
  std::shared_ptr<AddressSpace> space =
      Check(AddressSpace::Create(variant_.NewMap(), variant_.zone(), turn_id, nullptr));
  EnterSpace(space, Check(AddressSpace::LeaseSlot(space, tracee_)));
  regs().gs_base = variant_.zone().slot(lease_.index);
  Check(space->InstallAfterExec(tracee_, variant_.agent_file(), variant_.bell().fd()));
  faults_.cpuid = false;  // The kernel has seen to that.
}

void Task::FollowFaults() {
  const Faults wanted = space_->code().faults;
  if (wanted.cpuid && !faults_.cpuid && tracee_.Run({SYS_arch_prctl, {ARCH_SET_CPUID, 0}}) != 0)
    Fail("cannot make cpuid fault");
  const uint64_t mode = wanted.counter ? PR_TSC_SIGSEGV : PR_TSC_ENABLE;
  if (wanted.counter != faults_.counter && tracee_.Run({SYS_prctl, {PR_SET_TSC, mode}}) != 0)
    Fail("cannot set whether rdtsc faults");
  faults_ = wanted;
}

void Task::SetSectionWrapper(uint64_t address) {
  slot().sync.wrapper = space_->code().section_wrapper = address;
}

void Task::Return(const Call& call, int64_t result) {
  regs().rax = result;
  interrupted_ = IsRestart(result) ? std::optional(call.number) : std::nullopt;
}

void Task::SettleInterruption(const SignalAction* action) {
  const std::optional<uint64_t> number = std::exchange(interrupted_, std::nullopt);
  if (!number) return;
  const auto code = static_cast<int64_t>(regs().rax);
  if (action == nullptr || code == kRestartAlways ||
      (code == kRestartIfAsked && (action->flags & SA_RESTART))) {
    regs().rax = *number;
    regs().rip -= kSyscallInstructionSize;
  } else {
    regs().rax = -EINTR;
  }
}

bool Task::SkipFailedTouch() {
  const ShmHeader agent = ShmOffsets();
  const uint32_t offset = AgentOffset().value_or(0);
  if (offset < agent.touch_start || offset >= agent.touch_end) return false;
  regs().rip += agent.touch_end - offset;
  return true;
}

bool Task::RecoverAgentFault(const siginfo_t& info) {
  const AgentHeader agent = AgentOffsets();
  const uint32_t offset = AgentOffset().value_or(0);
  if (offset >= agent.copy_start && offset < agent.copy_end) {
    regs().rip = variant_.zone().agent + agent.copy_end;
  } else if (!SkipFailedTouch()) {
    return false;
  }
  signals_.UndoTrap(info.si_signo);
  return true;
}

}  // namespace mvx
