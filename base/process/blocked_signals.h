#ifndef MVX_BASE_PROCESS_BLOCKED_SIGNALS_H_
#define MVX_BASE_PROCESS_BLOCKED_SIGNALS_H_

#include <pthread.h>

#include <csignal>

namespace mvx {

// Blocks every signal in this thread for a scope. Threads created meanwhile inherit that mask, and
// so never take a signal that a monitor is waiting for.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_ = {};
};

}  // namespace mvx

#endif  // MVX_BASE_PROCESS_BLOCKED_SIGNALS_H_
