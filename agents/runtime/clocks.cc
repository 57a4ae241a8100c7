// Calls that read a clock, on both sides.

#include <sys/syscall.h>

#include <ctime>
#include <optional>

#include "agents/runtime/leading.h"
#include "agents/runtime/shm/touch.h"
#include "kernel/marshal/clock_record.h"

namespace mvx {

namespace {

bool Deliver(const Call& call, const timespec& time) {
  const Range output = Span(ClockRecord::OutputOf(call), sizeof time);
  return !MayBeShared(output) && LocalAccess::Write(output.start, &time, sizeof time);
}

bool LeadClock(Slot& slot, const Call& call, uint64_t question) {
  timespec time;
  if (slot.attention.load(kRelaxed) != 0 || OwnPermits().is_filtered[call.number].load(kRelaxed) ||
      !MayLeadLocally(slot, sizeof(ClockRecord)) || !AskKernelClock(slot, call, time) ||
      !ClockRecord::Holds(time) || !Deliver(call, time)) {
    return false;
  }
  PublishShort(slot, ClockRecord(question, time));
  return true;
}

bool FollowClock(Slot& slot, const Call& call, uint64_t question) {
  if (slot.sync.ordered) return false;
  const auto leaders = ClockRecord::In(slot.incoming, AwaitRecord(slot));
  if (!leaders || leaders->question() != question || !Deliver(call, leaders->time())) return false;
  ConsumeWithProof(slot, slot.incoming, sizeof(ClockRecord));
  return true;
}

}  // namespace

bool AskKernelClock(const Slot& slot, const Call& call, timespec& time) {
  const bool of_day = call.number == SYS_gettimeofday && call.args[1] == 0;
  const auto clock = of_day ? CLOCK_REALTIME : static_cast<uint32_t>(call.args[0]);
  constexpr uint32_t kInVdso = 1 << CLOCK_REALTIME | 1 << CLOCK_MONOTONIC |
                               1 << CLOCK_MONOTONIC_RAW | 1 << CLOCK_REALTIME_COARSE |
                               1 << CLOCK_MONOTONIC_COARSE | 1 << CLOCK_BOOTTIME;
  if (slot.policy.kernel_clock == 0 || (!of_day && call.number != SYS_clock_gettime) ||
      clock >= 32 || !(kInVdso >> clock & 1) ||
      reinterpret_cast<int (*)(uint32_t, timespec*)>(slot.policy.kernel_clock)(clock, &time) != 0) {
    return false;
  }
  if (of_day) time.tv_nsec /= 1000;
  return true;
}

bool ReadClock(Slot& slot, const Call& call) {
  const std::optional<uint64_t> question = ClockRecord::QuestionOf(call, slot.setup.layout);
  if (!question || !(sealed_policy.leads ? LeadClock(slot, call, *question)
                                         : FollowClock(slot, call, *question)))
    return false;
  slot.handoff.result = 0;
  return true;
}

}  // namespace mvx
