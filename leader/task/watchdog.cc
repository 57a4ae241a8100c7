// Gets a leading thread to let others, or its own signals, have their turn.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agents/abi/turn.h"
#include "agents/embedded.h"
#include "base/files.h"
#include "base/log.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/partial/thread.h"
#include "leader/task/task.h"
#include "monitor/task/spin.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;

// After this long a thread that keeps others waiting yields at its next call.
constexpr auto kTimeSlice = milliseconds(3);
// After this long without a call, it may be waiting in a loop.
constexpr auto kQuietBeforeLook = milliseconds(2);
// A call that was taken not to block is interrupted, and made again without the turn.
constexpr auto kStuckInCall = milliseconds(50);
constexpr auto kStarvation = std::chrono::seconds(5);
constexpr uint32_t kFirstProbeSteps = 48;
// A probe that finds no loop is followed by this many times its duration without one. Threads wait
// for a computing one all the time, and signals rarely do.
constexpr int kRestForThreads = 20;
constexpr int kRestForSignal = 2;

}  // namespace

bool LeaderTask::Watch(Clock::time_point now) {
  if (ended() || !has_space()) return false;
  if (partial_ != nullptr && !partial_->inside()) return partial_->WatchOutside();
  const bool starves = HasTurn() && OthersWait(*turn().page);
  const uint32_t ticket = turn().page->serving.load();
  if (!starves || ticket != std::exchange(contended_ticket_, ticket)) contended_since_.reset();
  if (!starves &&
      !(OthersRelyOn(*this) && (deferred_.deliverable() || (must_yield_ && ordering().active()))))
    return OthersWait(*turn().page);

  if (starves && !contended_since_) contended_since_ = now;
  if (starves && now - *contended_since_ >= kTimeSlice && !std::exchange(must_yield_, true)) {
    slot().attention = 1;
  }
  const Clock::duration quiet = now - last_event_;
  if (activity_ == Activity::kCall && must_yield_ && quiet >= kStuckInCall) tracee().Interrupt();
  if (activity_ != Activity::kProgram || quiet < kQuietBeforeLook ||
      (probe_steps_ != 0 && now < next_probe_) || !(must_yield_ || deferred_.deliverable())) {
    return true;
  }
  tracee().Interrupt();
  if (quiet >= kStarvation && (!starves || now - *contended_since_ >= kStarvation)) {
    std::string name = ReadFile(ProcPath(tracee().tid(), "comm")).value_or("\n");
    name.pop_back();
    leader_.ledger().WarnOnce(
        "starvation",
        absl::StrFormat(
            "thread %d (%s) has computed for 5 s without a system call, while %s.\nThe run is "
            "still checked. If the thread is waiting for that, it has to sleep or yield in its "
            "loop: "
            "mvx cannot pre-empt it.%s",
            tracee().tid(), Escape(name),
            starves ? "other threads wait for their turn" : "a signal waits for it",
            starves ? " --threads wall-of-clocks lets threads run in parallel." : ""));
  }
  return true;
}

void LeaderTask::OnInterrupt() {
  const bool wanted = OthersRelyOn(*this) && (must_yield_ || deferred_.deliverable());
  if (AgentOffset()) {
    const bool blocked = AgentOffset() == AgentOffsets().call + kSyscallInstructionSize &&
                         IsInterrupted(static_cast<int64_t>(regs().rax));
    if (wanted && blocked) leader_.ForgetHints(*this);
    return SteerAgent(wanted);
  }
  if (!wanted || monitor().zone().kernel_vdso().Contains(regs().rip)) return;
  deferred_.KillIfOverdue();
  const Clock::time_point began = Clock::now();
  probe_steps_ = std::clamp(4 * probe_steps_, kFirstProbeSteps, kMaxSpinPeriod);
  const std::optional<wire::Spin> spin = FindSpin(*this, probe_steps_);
  const bool hurry = deferred_.deliverable() && probe_steps_ < kMaxSpinPeriod;
  next_probe_ = Clock::now() + (hurry ? kRestForSignal : kRestForThreads) * (Clock::now() - began);
  if (!spin) return;
  wire::Event event;
  *event.mutable_spin() = *spin;
  Emit(std::move(event));
  Arrive(*this, false);
  Interlude();
}

}  // namespace mvx
