#ifndef MVX_PROTO_TRANSPORT_PUMP_H_
#define MVX_PROTO_TRANSPORT_PUMP_H_

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/time/time.h"
#include "base/unique_fd.h"

namespace mvx {

// Runs a channel's steps whenever its socket is ready: on a thread of its own, or on the one that
// attends to the channel.
class Pump {
 public:
  // What the next step waits for. The pump also takes a step every few seconds.
  enum class Need : uint8_t { kInput, kInputOrRoom, kNothing, kNoMoreSteps };

  // `wake` is a non-blocking eventfd. A step must not block.
  Pump(int socket, UniqueFd wake, std::function<Need()> step);
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;
  // Shuts the socket down, and waits for a step that is under way.
  ~Pump();

  void Start();
  // These implement Channel::Attend and Channel::Poll.
  void Attend(int signal);
  void Poll();
  // Whether the pump is being destroyed, so that a step should call no receiver any more.
  bool dropped() const { return dropped_; }

  // Brings about another step soon. Safe from any thread.
  void Nudge();
  // Waits until `done` holds after a step. Only the attending thread may call it, if there is one.
  void Await(absl::Time deadline, const std::function<bool()>& done);

 private:
  void Step();
  void Sleep(absl::Time deadline);
  void StopThread();

  const int socket_;
  const UniqueFd wake_;
  const std::function<Need()> step_;
  Need need_ = Need::kNothing;

  std::thread thread_;
  std::atomic<bool> dropped_ = false;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable stepped_;

  pthread_t attendant_ = {};
  std::atomic<int> signal_ = 0;
};

// Waits for `events` on a socket. False at the deadline.
bool AwaitSocket(int socket, int16_t events, absl::Time deadline);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_PUMP_H_
