#include "follower/task/divergence.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agents/abi/sync/protocol.h"
#include "follower/task/task.h"
#include "kernel/marshal/text.h"
#include "monitor/explain/explain.h"
#include "monitor/explain/symbols.h"
#include "proto/access.h"

namespace mvx {

namespace {

// How much of a call's data goes back to the leader, to find the first difference in.
constexpr size_t kMaxData = size_t{256} << 20;

// The parts that every kind of divergence has.
class Account {
 public:
  Account(FollowerTask& task, DivergenceKind kind, const std::string& doing)
      : task_(task), symbols_(task) {
    const Stream& stream = task.stream();
    mismatch_.set_thread(static_cast<uint64_t>(task.id()));
    mismatch_.set_batch(stream.batch());
    mismatch_.set_position(stream.position());
    divergence().set_kind(NameOf(kind));
    divergence().set_thread(task.state().exit_duties.tid);
    divergence().set_hint(kGeneralHint);
    divergence().mutable_leader()->set_call(stream.DescribeNext());
    divergence().mutable_variant()->set_call(doing);
    if (const std::optional<ParsedEntry> entry = ParseEntry(stream.record())) {
      divergence().set_syscall(CallName(entry->call.number));
      mismatch_.set_entry(std::string(stream.record()));
    }
    for (std::string& line : stream.Recent()) divergence().add_recent_events(std::move(line));
  }

  wire::Mismatch& mismatch() { return mismatch_; }
  wire::Divergence& divergence() { return *mismatch_.mutable_divergence(); }

  std::string DescribeLeaders(uint64_t address) const {
    return symbols_.Describe(task_.variant().layout().FromLeader(LeaderAddress(address)));
  }

  Clues clues() const {
    return {task_.variant().layout(), [this](uint64_t address) { return DescribeLeaders(address); },
            ReadGuards(task_)};
  }

  [[noreturn]] void Send() {
    for (std::string& frame : symbols_.Backtrace(task_.regs())) {
      divergence().mutable_variant()->add_backtrace(std::move(frame));
    }
    task_.scope().Explain(mismatch_, [this](uint64_t address) { return DescribeLeaders(address); });
    if (task_.variant().layout().page_slide != 0 && divergence().hint().ends_with(kGeneralHint))
      divergence().mutable_hint()->append(" If it does, try without --slide-images first.");
    // A variant that was killed meanwhile is lost, and has not diverged.
    task_.tracee().CheckAlive();
    task_.owner().OnDivergence(std::move(mismatch_));
    Fiber::Abandon();
  }

 private:
  FollowerTask& task_;
  Symbols symbols_;
  wire::Mismatch mismatch_;
};

// The agent has saved them at the top of its stack.
user_regs_struct RegistersAtAccess(FollowerTask& task) {
  const Slot& slot = task.slot();
  const auto saved = Load<SavedRegisters>(std::end(slot.stack) - sizeof(SavedRegisters));
  user_regs_struct regs = task.regs();
  regs.rsp = slot.frame.program_stack;
  regs.rbp = saved.of[5];
  if (const auto site = task.tracee().Read<AccessSite>(slot.sync.site))
    regs.rip = slot.sync.site + site->origin;
  return regs;
}

}  // namespace

void DivergeAtCall(FollowerTask& task, const RemoteCall& call, const std::string& own) {
  const Stream& stream = task.stream();
  const bool leader_faulted = stream.event() != nullptr && stream.event()->has_fault();
  const bool leader_accessed = IsAccessRecord(stream.record().data(), stream.record().size());
  const DivergenceKind kind = leader_faulted    ? DivergenceKind::kSignal
                              : leader_accessed ? DivergenceKind::kShm
                                                : DivergenceKind::kCall;
  Account account(task, kind, FormatRecord(own));
  if (leader_faulted) {
    account.divergence().set_hint(
        "The leader crashed and this follower did not. The leader's memory is corrupted, perhaps "
        "by an attack that guessed an address wrongly.");
  }
  if (account.mismatch().entry().empty()) {
    account.divergence().set_syscall(CallName(call.call().number));
    account.Send();
  }
  if (const std::optional<size_t> blob =
          ExplainEntries(stream.record(), own, account.clues(), account.divergence())) {
    account.mismatch().set_blob(*blob);
    account.mismatch().set_data(std::string(call.BlobData(*blob).substr(0, kMaxData)));
  }
  account.Send();
}

void DivergeAtIdPlace(FollowerTask& task, const std::string& own) {
  Account account(task, DivergenceKind::kArgument, FormatRecord(own));
  account.divergence().set_hint(
      absl::StrCat("The variants have the child's id stored at different places. ", kGeneralHint));
  account.Send();
}

void DivergeAtAccess(FollowerTask& task, const std::string& own) {
  Account account(task, DivergenceKind::kShm, FormatRecord(own));
  ExplainAccesses(task.stream().record(), own, account.clues(), task.hello().shm().pointers(),
                  account.divergence());
  account.Send();
}

void DivergeAtFault(FollowerTask& task, const siginfo_t& fault) {
  const auto address = reinterpret_cast<uint64_t>(fault.si_addr);
  const Layout& layout = task.variant().layout();
  Account account(task, DivergenceKind::kSignal,
                  DescribeFault(fault.si_signo, address, task.regs().rip));
  const wire::Event* leaders = task.stream().event();
  std::string hint = absl::StrCat(leaders != nullptr && leaders->has_fault()
                                      ? "Both variants crashed, but not in the same way. "
                                      : "This follower crashed and the leader did not. ",
                                  kGeneralHint);
  if (layout.own_window != layout.leader_window &&
      Span(layout.leader_window, kWindowSize).Contains(address)) {
    const std::string name = account.DescribeLeaders(address);
    hint = absl::StrFormat(
        "This follower crashed at %#x, an address that is valid in the leader alone%s. It probably "
        "came from the input, as in an attack that reuses the program's code.",
        address, name.empty() ? "" : absl::StrCat(" (", name, ")"));
  } else if (fault.si_signo == SIGILL) {
    hint =
        "This follower met an instruction that its processor lacks. If the program was built for "
        "the leader's processor, give the follower the same kind.";
  }
  account.divergence().set_hint(hint);
  account.Send();
}

void DivergeByTimeout(FollowerTask& task) {
  Account account(task, DivergenceKind::kTimeout, "still computing");
  account.divergence().set_hint(
      absl::StrCat("This follower has computed for far longer than the leader did before the same "
                   "event, so it is probably caught in a loop. ",
                   kGeneralHint));
  account.Send();
}

void DivergeAt(FollowerTask& task, DivergenceKind kind, const std::string& doing) {
  Account(task, kind, doing).Send();
}

// The agent and the trampolines have no unwind information, so the backtrace would end in them.
void DivergeInSyncOp(FollowerTask& task, const std::string& doing) {
  task.AwaitEvent();
  if (task.AgentOffset()) {
    user_regs_struct& regs = task.regs();
    const uint64_t stack = task.slot().frame.program_stack;
    const uint64_t caller = task.tracee().Read<uint64_t>(stack).value_or(0);
    if (caller - task.space().code().section_wrapper < kPageSize) {
      regs.rip = caller;
      regs.rsp = stack + 8;
      regs.rbp = regs.rsp + MVX_SECTION_FRAME_SIZE;
    } else {
      regs = RegistersAtAccess(task);
    }
  }
  DivergeAt(task, DivergenceKind::kSync, doing);
}

void DivergeOutOfStep(FollowerTask& task) {
  DivergeInSyncOp(task, "synchronises with another thread");
}

}  // namespace mvx
