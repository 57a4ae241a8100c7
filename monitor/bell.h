// The one place where a monitor sleeps. Agents, tracees and the monitor's other threads wake it.

#ifndef MVX_MONITOR_BELL_H_
#define MVX_MONITOR_BELL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "agents/abi/shared.h"
#include "base/clock.h"
#include "base/unique_fd.h"

namespace mvx {

class Bell {
 public:
  // A process has one at a time. It takes over SIGCHLD.
  static absl::StatusOr<std::unique_ptr<Bell>> Create();
  ~Bell();

  // For signal handlers, which run on the monitor's own thread and so interrupt its wait.
  static void RingFromHandler();

  RunPage& page() const { return *page_; }
  int fd() const { return file_.get(); }

  // Safe from any thread.
  void Ring();

  // Read this before looking for work. Wait returns at once if the bell has rung since.
  uint32_t Count() const { return page_->bell.load(); }
  void Wait(uint32_t count, RunPage::MonitorState state, Clock::duration timeout);

  // Whether a child may have changed state since the last call.
  static bool TakeChildNews();

 private:
  Bell() = default;

  UniqueFd file_;
  std::shared_ptr<RunPage> page_;
  // As RunPage::monitor_state, but out of the variants' reach.
  std::atomic<bool> waiting_ = false;
};

// Carries values from other threads to the monitor's.
template <typename T>
class Mailbox {
 public:
  explicit Mailbox(Bell& bell) : bell_(bell) {}

  void Post(T value) {
    {
      const std::lock_guard lock(mutex_);
      values_.push_back(std::move(value));
    }
    bell_.Ring();
  }

  std::vector<T> Take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(values_, {});
  }

 private:
  Bell& bell_;
  std::mutex mutex_;
  std::vector<T> values_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_BELL_H_
