#include "proto/transport/rdma/prelude.h"

#include <sys/eventfd.h>

#include <utility>

#include "base/files.h"
#include "base/process/blocked_signals.h"

namespace mvx::rdma {

Prelude::Prelude(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {
  channel_->Start({[this](std::string message) { OnMessage(std::move(message)); },
                   [this](absl::Status reason) { OnClosed(std::move(reason)); }});
}

Prelude::~Prelude() {
  if (catching_up_.joinable()) catching_up_.join();
}

absl::StatusOr<std::string> Prelude::Receive(absl::Time deadline) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, absl::ToChronoTime(deadline), [this] { return HasNews(); })) {
    return absl::DeadlineExceededError("it did not answer in time");
  }
  if (early_.empty()) return ConnectionLost();
  std::string message = std::move(early_.front());
  early_.pop_front();
  return message;
}

bool Prelude::NextStartsWith(std::string_view prefix) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return HasNews(); });
  return !early_.empty() && early_.front().starts_with(prefix);
}

absl::StatusOr<int> Prelude::WatchNext() {
  const std::lock_guard lock(mutex_);
  watch_.Reset(eventfd(HasNews() ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!watch_.valid()) return ErrnoError("eventfd");
  return watch_.get();
}

void Prelude::Start(Receiver receiver) {
  const std::lock_guard lock(mutex_);
  receiver_ = std::move(receiver);
  watch_.Reset();
  direct_ = !HasNews();
  if (direct_) return;
  // Catch up on another thread, since the caller may hold a lock that the receiver takes.
  const BlockedSignals blocked;
  catching_up_ = std::thread(&Prelude::CatchUp, this);
}

void Prelude::CatchUp() {
  std::unique_lock lock(mutex_);
  while (!early_.empty()) {
    std::string message = std::move(early_.front());
    early_.pop_front();
    lock.unlock();
    receiver_.on_message(std::move(message));
    lock.lock();
  }
  direct_ = true;
  std::optional<absl::Status> closed = closed_;
  lock.unlock();
  if (closed.has_value()) receiver_.on_closed(*std::move(closed));
}

void Prelude::Announce() {
  changed_.notify_all();
  if (watch_.valid()) eventfd_write(watch_.get(), 1);
}

void Prelude::OnMessage(std::string message) {
  std::unique_lock lock(mutex_);
  if (!direct_) {
    early_.push_back(std::move(message));
    return Announce();
  }
  lock.unlock();
  receiver_.on_message(std::move(message));
}

void Prelude::OnClosed(absl::Status reason) {
  std::unique_lock lock(mutex_);
  if (!direct_) {
    closed_ = std::move(reason);
    return Announce();
  }
  lock.unlock();
  receiver_.on_closed(std::move(reason));
}

}  // namespace mvx::rdma
