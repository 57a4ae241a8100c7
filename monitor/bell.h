// The one place where a monitor sleeps. Agents, tracees and the monitor's other threads wake it.

#ifndef MVX_MONITOR_BELL_H_
#define MVX_MONITOR_BELL_H_

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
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
  // The thread that the last such signal named, or 0. Signals merge, so there may be others.
  static pid_t TakeLastChild();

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
  explicit Mailbox(Bell& bell) { box_->bell = &bell; }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() {
    const std::lock_guard lock(box_->mutex);
    box_->bell = nullptr;
  }

  void Post(T value) { box_->Post(std::move(value)); }
  // Posts for a thread that may outlive the mailbox and its bell. Values are then dropped.
  std::function<void(T)> Slit() const {
    return [box = box_](T value) { box->Post(std::move(value)); };
  }

  std::vector<T> Take() {
    const std::lock_guard lock(box_->mutex);
    return std::exchange(box_->values, {});
  }

 private:
  struct Box {
    void Post(T value) {
      const std::lock_guard lock(mutex);
      if (bell == nullptr) return;
      values.push_back(std::move(value));
      bell->Ring();
    }

    std::mutex mutex;
    Bell* bell = nullptr;
    std::vector<T> values;
  };

  const std::shared_ptr<Box> box_ = std::make_shared<Box>();
};

}  // namespace mvx

#endif  // MVX_MONITOR_BELL_H_
