#include "leader/task/deferred_signals.h"

#include <algorithm>

#include "kernel/proc.h"
#include "leader/task/turns.h"

namespace mvx {

namespace {

constexpr auto kKillPatience = std::chrono::seconds(1);

bool IsFromTimer(const siginfo_t& info) {
  return info.si_code == SI_TIMER ||
         (info.si_code == SI_KERNEL &&
          (info.si_signo == SIGALRM || info.si_signo == SIGVTALRM || info.si_signo == SIGPROF));
}

}  // namespace

int DeferredSignals::Receive(const siginfo_t& info) {
  switch (task_.process().actions->Of(info.si_signo)) {
    case Disposition::kIgnore:
      return 0;
    case Disposition::kStop:
      return info.si_signo;
    case Disposition::kKill:
      // The survivors would see how far it got, and that differs between variants.
      if (task_.SharesWithOtherProcess() && OthersRelyOn(task_)) break;
      // A core needs preparing, unless the process is the first of its namespace and so survives.
      if ((SignalBit(info.si_signo) & kCoreSignals) && task_.has_space() &&
          OwnTid(task_.process().pid) != 1) {
        task_.signals().Die(info);
      }
      return info.si_signo;
    case Disposition::kHandle:
      break;
  }
  const bool own_mask = interrupted_call_ && FirstRowOf(*interrupted_call_).has(kReplacesMask);
  const bool repeated =
      info.si_signo < SIGSYS + 1 &&
      std::ranges::any_of(
          signals_, [&](const Signal& signal) { return signal.info.si_signo == info.si_signo; });
  if (!repeated) {
    signals_.push_back(
        {info,
         own_mask ? std::optional(StatusSignals(task_.tracee().tid(), "SigBlk")) : std::nullopt,
         Clock::now()});
  }
  // Setting the mask ends the call's own.
  interrupted_call_.reset();
  Update();
  return 0;
}

bool DeferredSignals::CanDeliver(const Signal& signal) const {
  return !(signal.mask.value_or(task_.signals().mask()) & SignalBit(signal.info.si_signo));
}

bool DeferredSignals::deliverable() const {
  return std::ranges::any_of(signals_, [this](const Signal& signal) { return CanDeliver(signal); });
}

void DeferredSignals::Update() {
  // Blocking a fault's signal would cost its handler.
  task_.signals().KeepBack(deliverable() ? task_.process().actions->Handled() & ~kFaultSignals : 0);
  on_change_();
}

void DeferredSignals::Collect(bool with_timers) {
  if (deliverable()) return;
  bool pending = false;
  task_.tracee().PeekSignals([&](const siginfo_t& info) {
    pending |= !(task_.signals().mask() & SignalBit(info.si_signo)) &&
               task_.process().actions->Of(info.si_signo) != Disposition::kIgnore &&
               (with_timers || !IsFromTimer(info));
  });
  if (pending) task_.tracee().TakeSignals();
}

bool DeferredSignals::ComesFirst() {
  const bool again = preempted_at_ == task_.regs().rsp;
  if (again) preempted_at_ = 0;
  for (const Signal& signal : signals_) {
    if (!CanDeliver(signal) || (again && IsFromTimer(signal.info))) continue;
    if (FirstRowOf(task_.tracee().call().number).handling != Handling::kSignalReturn)
      preempted_at_ = task_.regs().rsp;
    return true;
  }
  return false;
}

void DeferredSignals::Deliver(const HandlerEntry& enter) {
  for (;; Collect(false)) {
    const auto next =
        std::ranges::find_if(signals_, [this](const Signal& signal) { return CanDeliver(signal); });
    if (next == signals_.end()) return;
    const Signal signal = *next;
    signals_.erase(next);
    DeliverOne(signal, enter);
    Update();
  }
}

void DeferredSignals::DeliverOne(const Signal& signal, const HandlerEntry& enter) {
  ThreadSignals& thread = task_.signals();
  // The action may have changed since.
  switch (task_.process().actions->Of(signal.info.si_signo)) {
    case Disposition::kIgnore:
      return;
    case Disposition::kStop:
      tgkill(task_.process().pid, task_.tracee().tid(), signal.info.si_signo);
      return;
    case Disposition::kKill:
      thread.Die(signal.info);
    case Disposition::kHandle:
      thread.StopForSignal();
      enter(signal.info, signal.mask.value_or(thread.mask()));
  }
}

void DeferredSignals::KillIfOverdue() {
  for (const Signal& signal : signals_) {
    if (CanDeliver(signal) && Clock::now() - signal.arrived > kKillPatience &&
        task_.process().actions->Of(signal.info.si_signo) == Disposition::kKill) {
      task_.signals().Die(siginfo_t(signal.info));
    }
  }
}

}  // namespace mvx
