#include "leader/task/priority_locks.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <ctime>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "kernel/proc.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

// What one round of the call does.
struct LockStep {
  int64_t result = kRestartAlways;
  std::optional<uint32_t> new_word = std::nullopt;
  absl::Duration sleep = absl::ZeroDuration();
};

LockStep WaitOrTimeOut(const RemoteCall& call, uint32_t word) {
  // The kernel wakes nobody when the owner of such a lock dies.
  constexpr absl::Duration kLongestSleep = absl::Milliseconds(100);
  absl::Duration left = kLongestSleep;
  if (const uint8_t* given = call.Input(3, sizeof(timespec))) {
    const auto flags = static_cast<uint32_t>(call.call().args[1]);
    const bool is_real =
        (flags & FUTEX_CMD_MASK) == FUTEX_LOCK_PI || (flags & FUTEX_CLOCK_REALTIME);
    const auto deadline = Load<timespec>(given);
    if (deadline.tv_sec < 0 || static_cast<uint64_t>(deadline.tv_nsec) >= 1'000'000'000)
      return {-EINVAL};
    timespec now = {};
    clock_gettime(is_real ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
    left = absl::DurationFromTimespec(deadline) - absl::DurationFromTimespec(now);
  }
  if (left <= absl::ZeroDuration()) return {-ETIMEDOUT};
  if (!(word & FUTEX_WAITERS)) return {.new_word = word | FUTEX_WAITERS};
  return {.sleep = std::min(left, kLongestSleep)};
}

LockStep NextLockStep(const RemoteCall& call, uint32_t tid) {
  const uint32_t command = call.call().args[1] & FUTEX_CMD_MASK;
  if (call.call().args[0] % sizeof(uint32_t) != 0) return {-EINVAL};
  if (call.summary().faulty || call.Input(0, sizeof(uint32_t)) == nullptr) return {-EFAULT};
  const auto word = Load<uint32_t>(call.Input(0, sizeof(uint32_t)));
  const uint32_t owner = word & FUTEX_TID_MASK;
  if (command == FUTEX_UNLOCK_PI) return owner == tid ? LockStep{0, 0} : LockStep{-EPERM};
  if (owner == tid) return {-EDEADLK};
  if (owner == 0) return {0, word | tid};
  return command == FUTEX_TRYLOCK_PI ? LockStep{-EAGAIN} : WaitOrTimeOut(call, word);
}

}  // namespace

void HandlePriorityLock(LeaderTask& task, RemoteCall& call, Lockstep& lockstep) {
  // An outsider would use the kernel's own locks. After an error glibc goes on as if it had the
  // lock.
  if (call.touches_segment()) {
    task.Fail(
        "cannot replicate a priority-inheriting lock in external shared memory.\nIf no outside "
        "process uses the segment, name it in --shm-internal.");
  }
  const uint64_t address = call.call().args[0];
  const uint64_t sharing = call.call().args[1] & FUTEX_PRIVATE_FLAG;
  LockStep step = NextLockStep(call, OwnTid(task.tracee().tid()));
  const bool sleeps = step.sleep > absl::ZeroDuration();
  const uint8_t flags = sleeps ? RecordHeader::kYields : 0;
  task.Enter(call, flags);
  if (!IsRelaxed(*call.row(), task.settings().policy, false)) lockstep.AwaitApproval(call.row());
  uint32_t ticket = 0;
  if (sleeps) {
    task.tracee().Write(task.SpareMemory(), absl::ToTimespec(step.sleep));
    task.GiveUpTurn();
    task.Execute({SYS_futex,
                  {address, FUTEX_WAIT | sharing, Load<uint32_t>(call.Input(0, sizeof(uint32_t))),
                   task.SpareMemory()}});
    ticket = task.TakeTurn();
  } else if (step.new_word && !task.tracee().Write(address, *step.new_word)) {
    step = {-EFAULT};
  } else if (step.new_word == 0) {
    // All wake up, and those that lose mark the word again.
    task.tracee().Run({SYS_futex, {address, FUTEX_WAKE | sharing, INT_MAX}});
  }
  for (Region& region : call.regions())
    region.written = step.new_word ? Arg::kEvenIfRepeated : Arg::kNever;
  wire::Result result;
  result.set_record(call.Result(flags, step.result, ticket));
  task.Complete(call, std::move(result));
}

}  // namespace mvx
