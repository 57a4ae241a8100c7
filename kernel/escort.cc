#include "kernel/escort.h"

#include <chrono>
#include <cstring>
#include <utility>

#include "kernel/call_filter.h"

namespace mvx {

namespace {

// The kernel need not choose the thread at the first yield.
constexpr int kMaxYields = 4;
// A yield that takes this long has gone to another process, or to a thread that computes. Either
// would keep the monitor waiting again, so it does without yields for some times as long.
constexpr auto kLongYield = std::chrono::milliseconds(1);
constexpr int kRestFactor = 4;

cpu_set_t Only(int core) {
  cpu_set_t cores = {};
  CPU_SET(core, &cores);
  return cores;
}

bool HasAffinity(pid_t tid, const cpu_set_t& cores) {
  cpu_set_t present = {};
  return sched_getaffinity(tid, sizeof present, &present) == 0 && CPU_EQUAL(&present, &cores);
}

}  // namespace

void Escort::Take(pid_t tid) {
  const int core = sched_getcpu();
  if (tid == tid_ && core == core_) return;
  Release(tid_);
  const cpu_set_t only = Only(core);
  // A filter around the monitor may kill it for such a call.
  if (HasInheritedFilter() || pauses_ != 0 || Clock::now() < rests_until_ ||
      sched_getaffinity(tid, sizeof own_cores_, &own_cores_) != 0 ||
      !CPU_ISSET(core, &own_cores_) ||
      (CPU_COUNT(&own_cores_) > 1 && sched_setaffinity(tid, sizeof only, &only) != 0)) {
    return;
  }
  tid_ = tid;
  core_ = core;
}

void Escort::Release(pid_t tid) {
  if (tid != tid_ || std::exchange(tid_, 0) == 0 || CPU_COUNT(&own_cores_) == 1) return;
  if (!HasAffinity(tid, Only(core_))) return;  // Someone else has chosen since.
  // The kernel remembers a choice, and would keep the thread from cores that its cpuset gains.
  cpu_set_t any;
  memset(&any, 0xff, sizeof any);
  sched_setaffinity(tid, sizeof any, &any);
  if (!HasAffinity(tid, own_cores_)) sched_setaffinity(tid, sizeof own_cores_, &own_cores_);
}

void Escort::StepAside(absl::FunctionRef<bool()> has_news) {
  if (tid_ == 0) return;
  const Clock::time_point began = Clock::now();
  Clock::duration taken = {};
  for (int yields = 0; yields < kMaxYields && taken < kLongYield && !has_news(); ++yields) {
    sched_yield();
    taken = Clock::now() - began;
  }
  if (taken >= kLongYield) rests_until_ = began + (1 + kRestFactor) * taken;
  if (!has_news() || taken >= kLongYield) Release(tid_);
}

}  // namespace mvx
