#include "follower/partial/replica.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "follower/task/divergence.h"
#include "follower/task/mappings.h"
#include "follower/task/mirror.h"
#include "monitor/explain/explain.h"

namespace mvx {

namespace {

// How far beyond a pointer a program may reach for a member or an element.
constexpr uint64_t kMemberReach = 4 * kPageSize;
constexpr size_t kMaxSuspects = 3;

constexpr char kProfileRemedy[] =
    "If the program stores that pointer itself, train again with --partial-learn on input that "
    "makes it do so, or "
    "declare it with mvx_declare_pointer.";

}  // namespace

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
