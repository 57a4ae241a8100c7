// A successful clock_gettime or gettimeofday in one short record, which has no result. Busy servers
// make these more often than all other calls together. Freestanding.

#ifndef MVX_KERNEL_MARSHAL_CLOCK_RECORD_H_
#define MVX_KERNEL_MARSHAL_CLOCK_RECORD_H_

#include <sys/syscall.h>

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <optional>

#include "kernel/layout.h"
#include "kernel/syscalls/table.h"
#include "proto/record.h"

namespace mvx {

class ClockRecord {
 public:
  // All of a call's arguments in one word, if a record can stand for it.
  static std::optional<uint64_t> QuestionOf(const Call& call, const Layout& layout) {
    const bool of_day = call.number == SYS_gettimeofday && call.args[1] == 0;
    const uint64_t clock = of_day ? kTimeOfDay : static_cast<uint32_t>(call.args[0]);
    const uint64_t output = OutputOf(call);
    if (!(of_day || (call.number == SYS_clock_gettime && clock < kTimeOfDay)) ||
        output >= kUserSpaceEnd) {
      return std::nullopt;
    }
    return clock << kClockShift | OnWire(layout.ToLeader(output));
  }
  static uint64_t OutputOf(const Call& call) {
    return call.args[call.number == SYS_gettimeofday ? 0 : 1];
  }
  // A timeval has the form of a timespec.
  static bool Holds(const timespec& time) {
    return static_cast<uint64_t>(time.tv_sec) >> (64 - kFractionBits) == 0;
  }
  static std::optional<ClockRecord> In(const void* record, size_t size) {
    if (size != sizeof(ClockRecord) || Load<uint64_t>(record) != Load<uint64_t>(&kHeader))
      return std::nullopt;
    return Load<ClockRecord>(record);
  }

  ClockRecord() = default;
  ClockRecord(uint64_t question, const timespec& time)
      : question_(question),
        time_(static_cast<uint64_t>(time.tv_sec) << kFractionBits | time.tv_nsec) {}

  uint64_t question() const { return question_; }
  timespec time() const {
    return {static_cast<time_t>(time_ >> kFractionBits),
            static_cast<int64_t>(time_ % (uint64_t{1} << kFractionBits))};
  }
  // With the leader's address.
  Call call() const {
    const uint64_t clock = question_ >> kClockShift;
    const uint64_t output = question_ - (clock << kClockShift);
    return clock == kTimeOfDay ? Call{SYS_gettimeofday, {output}}
                               : Call{SYS_clock_gettime, {clock, output}};
  }

 private:
  static constexpr RecordHeader kHeader = {.size = kShortRecord, .number = kClockNumber};
  static constexpr uint64_t kTimeOfDay = 0xff;
  static constexpr int kClockShift = 56;
  static constexpr int kFractionBits = 30;

  [[maybe_unused]] RecordHeader header_ = kHeader;
  uint64_t question_ = 0;
  uint64_t time_ = 0;
};

static_assert(sizeof(ClockRecord) == kShortRecord);

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_CLOCK_RECORD_H_
