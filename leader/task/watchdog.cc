#include "leader/task/watchdog.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "agents/abi/turn.h"
#include "base/files.h"
#include "base/log.h"
#include "kernel/proc.h"
#include "leader/task/turns.h"
#include "monitor/task/endless_loop.h"
#include "monitor/task/spin.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;

// After this long a thread that keeps others waiting yields at its next call.
constexpr auto kTimeSlice = milliseconds(3);
// It keeps the turn at this many stops in passing, but at none after one more slice.
constexpr uint32_t kMaxReprieves = 8;
// After this long without a call, it may be waiting in a loop.
constexpr auto kQuietBeforeLook = milliseconds(2);
// A call that was taken not to block is interrupted, and made again without the turn.
constexpr auto kStuckInCall = milliseconds(50);
constexpr auto kStarvation = std::chrono::seconds(5);
constexpr auto kStuck = std::chrono::seconds(10);
constexpr uint32_t kFirstProbeSteps = 48;
// A probe that finds no loop is followed by this many times its duration without one. Threads wait
// for a computing one all the time, and signals rarely do.
constexpr int kRestForThreads = 20;
constexpr int kRestForSignal = 2;
// The first probe is too short for many a loop that waits.
constexpr auto kLongestFirstRest = milliseconds(300);

}  // namespace

uint64_t Watchdog::NoteEvent() {
  constexpr auto kLongStretch = milliseconds(100);
  const Clock::time_point now = Clock::now();
  const Clock::duration elapsed = now - std::exchange(last_event_, now);
  probe_steps_ = 0;
  meetings_.OnEvent(now);
  if (elapsed < kLongStretch) return 0;
  // The last reading may be much older than the last event, so the elapsed time bounds it too.
  const absl::Duration before = std::exchange(cpu_time_, ThreadCpuTime(task_.tracee().tid()));
  const absl::Duration used = cpu_time_ > absl::ZeroDuration() || !task_.ended()
                                  ? cpu_time_ - before
                                  : absl::InfiniteDuration();
  return absl::ToInt64Milliseconds(
      std::clamp(used, absl::ZeroDuration(), absl::FromChrono(elapsed)));
}

bool Watchdog::Watch(Clock::time_point now) {
  if (probes_) return true;
  const TurnPage& turn = *task_.turn().page;
  const bool starves = HasTurn(task_) && OthersWait(turn);
  const uint32_t ticket = turn.serving.load();
  if (!starves || ticket != std::exchange(contended_ticket_, ticket)) contended_since_.reset();
  if (!starves && !(OthersRelyOn(task_) &&
                    (deferred_.deliverable() || (must_yield && task_.mode().parallel())))) {
    starving_since_.reset();
    return OthersWait(turn);
  }
  if (!starving_since_ || *starving_since_ < last_event_) starving_since_ = now;

  if (starves && !contended_since_) contended_since_ = now;
  if (starves && now - *contended_since_ >= kTimeSlice && !std::exchange(must_yield, true)) {
    task_.slot().attention = 1;
  }
  const Clock::duration quiet = now - last_event_;
  if (in_call && must_yield && quiet >= kStuckInCall) task_.tracee().Interrupt();
  if (!task_.in_program() || quiet < kQuietBeforeLook || !(must_yield || deferred_.deliverable()))
    return true;
  if (IsMeetingDue(now) || (!meetings_.is_leading() && (probe_steps_ == 0 || now >= next_probe_)))
    task_.tracee().Interrupt();
  if (now - *starving_since_ >= kStarvation && (!starves || now - *contended_since_ >= kStarvation))
    WarnOfStarvation(starves);
  return true;
}

// Natively a thread is hardly ever switched at such a place, so a program's races there lie
// dormant. They would wake if all the pre-emptions that fall due in a computation came at the stop
// after it.
bool Watchdog::TakeYield() {
  if (!must_yield) return false;
  const Clock::time_point now = Clock::now();
  if (reprieves_ == 0) reprieve_ends_ = now + kTimeSlice;
  // A turn that has used up its calls ends anywhere: see CallsChargedAtStart.
  must_yield = in_passing && !task_.tracee().owes_stop() && reprieves_ < kMaxReprieves &&
               now < reprieve_ends_ && task_.slot().turn.calls < kCallsPerTurn - kMaxReprieves;
  reprieves_ = must_yield ? reprieves_ + 1 : 0;
  return !must_yield;
}

void Watchdog::WarnOfStarvation(bool of_threads) {
  std::string name = ReadFile(ProcPath(task_.tracee().tid(), "comm")).value_or("\n");
  name.pop_back();
  ledger_.WarnOnce(
      "starvation",
      absl::StrFormat(
          "thread %d (%s) has gone for 5 s without a system call, while %s.\nThe run is still "
          "checked, but mvx could not pre-empt the thread. If it is waiting for that, it has to "
          "sleep or yield in its loop.%s",
          task_.tracee().tid(), Escape(name),
          of_threads ? "other threads wait for their turn" : "a signal waits for it",
          of_threads ? " --threads wall-of-clocks lets threads run in parallel." : ""));
}

std::string Watchdog::LongStarvation(Clock::time_point now) const {
  if (!starving_since_ || now - *starving_since_ < kStuck || task_.ended() ||
      meetings_.is_promising() || !(task_.in_program() || probes_))
    return "";
  return absl::StrFormat(
      "thread %d computes without a system call, while %s", task_.tracee().tid(),
      deferred_.deliverable() ? "a signal waits for it" : "other threads wait for their turn");
}

bool Watchdog::IsMeetingDue(Clock::time_point now) const {
  return settings_.has_meetings() && starving_since_ &&
         meetings_.IsDue(now, std::max(*starving_since_, last_event_));
}

std::optional<wire::Event> Watchdog::FindPlace() {
  const bool meets = IsMeetingDue(Clock::now());
  if (!meets && meetings_.is_leading()) return std::nullopt;
  const RunLedger::TimedStop timed(ledger_, meets ? "pre-emption" : "search for a loop");
  probes_ = true;
  std::optional<wire::Event> event;
  // The computation may have come to a plain wait since the last probe.
  if (auto spin = meets ? FindSpin(task_, kFirstProbeSteps) : Probe()) {
    *event.emplace().mutable_spin() = *std::move(spin);
  } else if (auto meeting = meets ? meetings_.Advance() : std::nullopt) {
    *event.emplace().mutable_meeting() = *std::move(meeting);
  }
  probes_ = false;
  return event;
}

std::optional<wire::Spin> Watchdog::Probe() {
  const Clock::time_point began = Clock::now();
  const bool may_count = settings_.has_revisions && !task_.mode().parallel() &&
                         !meetings_.has_just_met(began) &&
                         (probe_steps_ != 0 || began >= next_count_probe_);
  probe_steps_ =
      std::clamp(std::max(4 * probe_steps_, proven_steps_), kFirstProbeSteps, kMaxSpinPeriod);
  std::optional<wire::Spin> spin = FindSpin(task_, probe_steps_);
  if (!spin && may_count) spin = FindEndlessLoop(task_, 16 * probe_steps_);
  meetings_.NoteStall(Clock::now() - began);
  proven_steps_ = spin ? probe_steps_ : 0;
  const bool hurry = deferred_.deliverable() && probe_steps_ < kMaxSpinPeriod;
  Clock::duration rest = (hurry ? kRestForSignal : kRestForThreads) * (Clock::now() - began);
  if (probe_steps_ == kFirstProbeSteps) rest = std::min<Clock::duration>(rest, kLongestFirstRest);
  next_probe_ = Clock::now() + rest;
  if (may_count) next_count_probe_ = spin ? began : next_probe_;
  return spin;
}

}  // namespace mvx
