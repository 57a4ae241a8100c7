// Keeps a thread that stops all the time on its monitor's core.
//
// Left alone, the kernel wakes each of the two on an idle core. In a virtual machine that takes
// several times as long as the stop itself. So the monitor narrows the thread's affinity to its own
// core, and yields that instead of sleeping. It gives the affinity back before it does sleep.

#ifndef MVX_KERNEL_ESCORT_H_
#define MVX_KERNEL_ESCORT_H_

#include <sched.h>
#include <sys/types.h>

#include "absl/functional/function_ref.h"
#include "base/clock.h"

namespace mvx {

// It takes one thread at a time.
class Escort {
 public:
  // The thread is about to be resumed.
  void Take(pid_t tid);
  // Gives the thread its own affinity back, if it is the one.
  void Release(pid_t tid);
  // The same for a thread that is dead.
  void Forget(pid_t tid) {
    if (tid == tid_) tid_ = 0;
  }

  // While one of these exists, every thread has its own affinity.
  class Pause {
   public:
    explicit Pause(Escort& escort) : escort_(escort) {
      ++escort.pauses_;
      escort.Release(escort.tid_);
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { --escort_.pauses_; }

   private:
    Escort& escort_;
  };

  // For a monitor that is about to sleep. Lets the thread run, and releases it unless the monitor
  // then `has_news`.
  void StepAside(absl::FunctionRef<bool()> has_news);

 private:
  pid_t tid_ = 0;
  int core_ = 0;
  int pauses_ = 0;
  cpu_set_t own_cores_ = {};
  Clock::time_point rests_until_;
};

}  // namespace mvx

#endif  // MVX_KERNEL_ESCORT_H_
