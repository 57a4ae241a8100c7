#include "leader/outputs/queue.h"

#include <cerrno>
#include <string_view>

#include "agents/abi/held.h"

namespace mvx {

uint32_t Queue::NewEpoch() {
  static uint32_t last = 0;
  return ++last;
}

size_t Queue::Room(bool blocks) const {
  if (state_ == State::kFull) return 0;
  const size_t limit = std::min(sink_->Room(blocks), owner_.limit());
  return limit - std::min(held_, limit);
}

size_t Queue::ChargeFor(const Message& message, size_t size) const {
  return message.kind == Message::kEnd ? 0 : ChargeOf(sink_->kind(), size);
}

bool Queue::TryMerge(const Message& message) {
  if (items_.empty() || message.offset || sink_->kind() == SinkKind::kDatagrams) return false;
  Message& last = items_.back().message;
  if (last.kind != Message::kData || last.offset || last.control != message.control) return false;
  last.bytes += message.bytes;
  return true;
}

uint64_t Queue::Add(Message message, bool may_merge) {
  const size_t charge = ChargeFor(message, message.bytes.size());
  held_ += charge;
  owner_.OnHeld(static_cast<int64_t>(charge));
  if (message.kind == Message::kData) {
    const size_t size = message.bytes.size();
    // A unit goes on after a message has left, so that a pipe's pages fill up as they do natively.
    const bool fits = unit_used_ + size <= sink_->unit();
    unit_used_ = fits ? unit_used_ + size : std::min(size, sink_->unit());
    if (fits && may_merge && TryMerge(message)) return last_number_;
  }
  const uint64_t number = message.kind == Message::kOption ? 0 : ++last_number_;
  items_.push_back({std::move(message), number});
  return number;
}

void Queue::Release(size_t charge) {
  held_ -= charge;
  owner_.OnHeld(-static_cast<int64_t>(charge));
}

std::optional<Queue::State> Queue::SendFirst(bool is_awaited) {
  const Message& message = items_.front().message;
  const std::string_view rest = std::string_view(message.bytes).substr(sent_);
  if (!is_awaited && !shut_down_ && !references_.empty() && message.kind == Message::kData &&
      sink_->PutsOff(rest.size())) {
    return State::kPutOff;
  }
  const bool is_datagram = sink_->kind() == SinkKind::kDatagrams;
  ssize_t result = sink_->Write(message, rest);
  const auto has_failed = [&] {
    return result < 0 && result != Sink::kFull && result != Sink::kNotYet;
  };
  // A stream with a piece missing would be worse than a late one.
  if (!is_datagram && (result == -ENOBUFS || result == -ENOMEM)) return State::kPutOff;
  if (has_failed()) {
    OnFailure(static_cast<int>(-result));
    // The error may have been about an earlier datagram.
    if (is_datagram) result = sink_->Write(message, rest);
  }
  if (result == Sink::kFull) return State::kFull;
  if (result == Sink::kNotYet) return State::kPutOff;
  if (has_failed()) owner_.OnRefused(*this, rest.size(), static_cast<int>(-result));
  if (!is_datagram && result > 0 && std::cmp_less(result, rest.size())) {
    sent_ += result;
    Release(result);
    return std::nullopt;
  }
  Release(ChargeFor(message, rest.size()));
  items_.pop_front();
  sent_ = 0;
  return std::nullopt;
}

void Queue::Send(bool is_awaited) {
  std::optional<State> stopped;
  while (!stopped && !items_.empty() && items_.front().number <= verified_)
    stopped = SendFirst(is_awaited);
  const State before = std::exchange(state_, stopped.value_or(State::kFlowing));
  if (before != State::kFlowing || state_ != State::kFlowing) owner_.OnState(*this, before);
  if (state_ == State::kFull && references_.empty() && !is_enlarged_) return OnLetGo(false);
  if (empty() && sink_->lapses()) Revoke();
  if (state_ != before || credit_ <= full_credit_ / 2) RenewCredit();
}

void Queue::OnLetGo(bool run_has_ended) {
  if (state_ == State::kFlowing) return;
  if (state_ == State::kFull) {
    is_enlarged_ = true;
    sink_->Enlarge(held_, run_has_ended);
  }
  Send();
}

void Queue::OnFailure(int error) {
  Reconsider();
  in_doubt_ = true;
  if (error_ == 0 && sink_->Reports(error)) error_ = error;
  for (QueueReference* reference : references_) reference->hint().OnFailure();
}

void Queue::DropUnverified() {
  const auto first =
      std::ranges::find_if(items_, [this](const Item& item) { return item.number > verified_; });
  for (auto item = first; item != items_.end(); ++item)
    Release(ChargeFor(item->message, item->message.bytes.size()));
  items_.erase(first, items_.end());
}

size_t Queue::DropAll() {
  size_t size = 0;
  for (const Item& item : std::exchange(items_, {})) size += item.message.bytes.size();
  size -= std::exchange(sent_, 0);
  Release(held_);
  owner_.OnState(*this, std::exchange(state_, State::kFlowing));
  return size;
}

void Queue::OnShutDown() {
  Revoke();
  shut_down_ = true;
}

void Queue::Revoke() {
  if (granted_ != nullptr) std::exchange(granted_, nullptr)->hint().Revoke();
}

void Queue::Reconsider() {
  Revoke();
  epoch_ = NewEpoch();
}

void Queue::RenewCredit() {
  if (granted_ == nullptr) return;
  full_credit_ = Room(sender_blocks_);
  granted_->hint().AddCredit(static_cast<int64_t>(full_credit_) - static_cast<int64_t>(credit_));
  credit_ = full_credit_;
}

QueueReference::QueueReference(std::shared_ptr<Queue> queue, Hints& hints, int fd)
    : queue_(std::move(queue)), hint_(hints, fd) {
  queue_->references_.push_back(this);
}

QueueReference::~QueueReference() {
  std::erase(queue_->references_, this);
  if (queue_->granted_ == this) queue_->granted_ = nullptr;
  if (queue_->references_.empty()) queue_->OnLetGo(false);
}

void QueueReference::Grant(uint32_t slot, size_t room, bool blocks) {
  was_shared_ = !IsOnlyFor(slot);
  last_slot_ = slot;
  queue_->Revoke();
  queue_->granted_ = this;
  queue_->sender_blocks_ = blocks;
  queue_->credit_ = queue_->full_credit_ = room;
  hint_.Grant(slot, room, queue_->sink().kind(), queue_->epoch());
}

}  // namespace mvx
