#include "proto/transport/pump.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/time/clock.h"
#include "base/process/blocked_signals.h"

namespace mvx {

namespace {

constexpr absl::Duration kLongestSleep = absl::Seconds(10);

int MillisecondsUntil(absl::Time deadline) {
  const absl::Duration left =
      std::clamp(deadline - absl::Now(), absl::ZeroDuration(), kLongestSleep);
  return static_cast<int>(absl::ToInt64Milliseconds(absl::Ceil(left, absl::Milliseconds(1))));
}

}  // namespace

Pump::Pump(int socket, UniqueFd wake, std::function<Need()> step)
    : socket_(socket), wake_(std::move(wake)), step_(std::move(step)) {}

Pump::~Pump() {
  dropped_ = true;
  shutdown(socket_, SHUT_RDWR);
  StopThread();
}

void Pump::Start() {
  const BlockedSignals blocked;
  thread_ = std::thread([this] {
    pthread_setname_np(pthread_self(), "mvx-channel");
    while (!stopping_ && need_ != Need::kNoMoreSteps) {
      Step();
      // Once the lock has been taken, a thread in Await has either not looked yet or is asleep.
      mutex_.lock();
      mutex_.unlock();
      stepped_.notify_all();
      Sleep(absl::InfiniteFuture());
    }
  });
}

void Pump::StopThread() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  eventfd_write(wake_.get(), 1);
  thread_.join();
}

void Pump::Attend(int signal) {
  const f_owner_ex owner = {F_OWNER_TID, gettid()};
  if (fcntl(socket_, F_SETOWN_EX, &owner) != 0 || fcntl(socket_, F_SETSIG, signal) != 0 ||
      fcntl(socket_, F_SETFL, O_NONBLOCK | O_ASYNC) != 0) {
    return;  // The socket cannot signal, so the pump keeps its own thread.
  }
  StopThread();
  attendant_ = pthread_self();
  signal_ = signal;
  Nudge();
}

void Pump::Poll() {
  if (signal_ == 0) return;
  Step();
  if (need_ == Need::kNothing) Nudge();
}

void Pump::Nudge() {
  if (signal_ != 0) {
    pthread_kill(attendant_, signal_);
  } else {
    eventfd_write(wake_.get(), 1);
  }
}

void Pump::Await(absl::Time deadline, const std::function<bool()>& done) {
  if (signal_ == 0) {
    std::unique_lock lock(mutex_);
    stepped_.wait_until(lock, absl::ToChronoTime(deadline), done);
    return;
  }
  for (Step(); !done() && need_ != Need::kNoMoreSteps && absl::Now() < deadline; Step()) {
    Sleep(deadline);
  }
}

void Pump::Step() {
  if (need_ != Need::kNoMoreSteps) need_ = step_();
}

void Pump::Sleep(absl::Time deadline) {
  if (need_ != Need::kInput && need_ != Need::kInputOrRoom) return;
  pollfd watched[] = {{socket_, POLLIN, 0}, {wake_.get(), POLLIN, 0}};
  if (need_ == Need::kInputOrRoom) watched[0].events |= POLLOUT;
  poll(watched, std::size(watched), MillisecondsUntil(deadline));
  if (eventfd_t ignored = 0; watched[1].revents != 0) eventfd_read(wake_.get(), &ignored);
}

bool AwaitSocket(int socket, int16_t events, absl::Time deadline) {
  for (pollfd watched = {socket, events, 0}; absl::Now() < deadline;) {
    if (poll(&watched, 1, MillisecondsUntil(deadline)) > 0) return true;
  }
  return false;
}

}  // namespace mvx
