#include "leader/outputs/outbox.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/process/blocked_signals.h"

namespace mvx {

Outbox::Reference::Reference(std::shared_ptr<Queue> queue, Hints& hints, int fd)
    : queue_(std::move(queue)), hint_(hints, fd) {
  queue_->references_.push_back(this);
}

Outbox::Reference::~Reference() {
  std::erase(queue_->references_, this);
  if (queue_->granted_ == this) queue_->granted_ = nullptr;
}

void Outbox::Reference::Grant(uint32_t slot) {
  queue_->Revoke();
  queue_->granted_ = this;
  hint_.Grant(slot, queue_->room());
}

void Outbox::Queue::Revoke() {
  if (granted_ != nullptr) std::exchange(granted_, nullptr)->hint().Revoke();
}

Outbox::~Outbox() {
  if (!watcher_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  watcher_.join();
}

std::shared_ptr<Outbox::Queue> Outbox::Find(ino_t inode) const {
  const auto entry = queues_.find(inode);
  return entry != queues_.end() ? entry->second.lock() : nullptr;
}

std::shared_ptr<Outbox::Queue> Outbox::Open(ino_t inode,
                                            absl::FunctionRef<std::unique_ptr<Sink>()> make_sink) {
  if (!StartWatcher()) return nullptr;
  auto queue = std::make_shared<Queue>(*this, inode, make_sink());
  queues_[inode] = queue;
  return queue;
}

bool Outbox::StartWatcher() {
  if (watcher_.joinable()) return true;
  epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  stop_.Reset(eventfd(0, EFD_CLOEXEC));
  epoll_event stop = {EPOLLIN, {.u64 = 0}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, stop_.get(), &stop) != 0) return false;
  const BlockedSignals blocked;
  watcher_ = std::thread([this] {
    for (std::array<epoll_event, 64> events;;) {
      const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
      for (int i = 0; i < count; ++i) {
        if (events[i].data.u64 == 0) return;
        writable_.Post(events[i].data.u64);
      }
    }
  });
  return true;
}

void Outbox::Hold(const std::shared_ptr<Queue>& queue, std::string_view bytes) {
  if (queue->failed_ || bytes.empty()) return;
  queue->held_ += bytes.size();
  total_ += bytes.size();
  if (total_ > kTotalLimit / 2) bell_.page().queues_full = 1;
  if (!std::exchange(sealed_, false) && unassigned_ > 0 && waiting_.back().queue == queue &&
      !waiting_.back().bytes.empty()) {
    waiting_.back().bytes += bytes;
    return;
  }
  waiting_.push_back({queue, std::string(bytes)});
  if (hold_times_ != nullptr) waiting_.back().since = Clock::now();
  ++unassigned_;
}

void Outbox::HoldEnd(const std::shared_ptr<Queue>& queue) {
  queue->Close();
  queue->end_due_ = true;
  waiting_.push_back({queue, ""});
  ++unassigned_;
}

void Outbox::Assign(size_t count, uint64_t batch) {
  for (; count > 0; --count) waiting_[waiting_.size() - unassigned_--].batch = batch;
}

void Outbox::Pump(uint64_t verified) {
  std::vector<std::shared_ptr<Queue>> due;
  for (; waiting_.size() > unassigned_ && waiting_.front().batch <= verified;
       waiting_.pop_front()) {
    Waiting& send = waiting_.front();
    Queue& queue = *send.queue;
    if (hold_times_ != nullptr && !send.bytes.empty())
      hold_times_->Observe(Clock::now() - send.since);
    if (queue.failed_) {
      Release(queue, send.bytes.size());
      continue;
    }
    if (queue.ready_.empty() && !queue.blocked_) due.push_back(send.queue);
    queue.end_verified_ |= send.bytes.empty();
    if (queue.ready_.empty()) {
      queue.ready_ = std::move(send.bytes);
    } else {
      queue.ready_ += send.bytes;
    }
  }
  for (const ino_t inode : writable_.Take()) {
    if (std::shared_ptr<Queue> queue = Find(inode)) due.push_back(std::move(queue));
  }
  for (const std::shared_ptr<Queue>& queue : due) Send(queue);
}

void Outbox::Release(Queue& queue, size_t size) {
  queue.held_ -= size;
  total_ -= size;
  if (total_ <= kTotalLimit / 2 && bell_.page().queues_full.load() != 0)
    bell_.page().queues_full = 0;
  if (queue.granted_ != nullptr) queue.granted_->hint().AddRoom(size);
}

void Outbox::Send(const std::shared_ptr<Queue>& queue) {
  Queue& q = *queue;
  while (q.sent_ < q.ready_.size()) {
    const ssize_t sent = q.sink_->Write(std::string_view(q.ready_).substr(q.sent_));
    if (sent < 0 && errno != EAGAIN) return Abort(queue, errno);
    if (sent < 0) {
      q.ready_.erase(0, std::exchange(q.sent_, 0));
      return SetBlocked(queue, true);
    }
    q.sent_ += sent;
    q.last_progress_ = {};
    Release(q, sent);
  }
  q.ready_ = std::string();
  q.sent_ = 0;
  if (std::exchange(q.end_verified_, false)) {
    q.sink_->Finish();
    q.end_due_ = false;
  }
  SetBlocked(queue, false);
}

void Outbox::Abort(const std::shared_ptr<Queue>& queue, int error) {
  Queue& q = *queue;
  q.Revoke();
  q.failed_ = true;
  q.open_ = q.end_due_ = q.end_verified_ = false;
  // The program's own send meets EPIPE again. Any other error is reported only once.
  q.error_ = error == EPIPE ? 0 : error;
  for (Reference* reference : q.references_) reference->hint().OnFailure();
  Release(q, q.ready_.size() - std::exchange(q.sent_, 0));
  q.ready_ = std::string();
  SetBlocked(queue, false);
}

void Outbox::SetBlocked(const std::shared_ptr<Queue>& queue, bool blocked) {
  Queue& q = *queue;
  if (!blocked && !q.blocked_) return;
  epoll_event event = {EPOLLOUT | EPOLLONESHOT, {.u64 = q.inode_}};
  const int operation = !blocked ? EPOLL_CTL_DEL : q.blocked_ ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  if (epoll_ctl(epoll_.get(), operation, q.sink_->fd(), &event) != 0 && blocked) {
    return Abort(queue, ENOBUFS);
  }
  q.blocked_ = blocked;
  if (blocked) {
    blocked_.insert(queue);
  } else {
    blocked_.erase(queue);
  }
}

void Outbox::DropStalled(Clock::duration patience) {
  const Clock::time_point now = Clock::now();
  for (const std::shared_ptr<Queue>& queue : std::vector(blocked_.begin(), blocked_.end())) {
    if (!queue->references_.empty() || queue->last_progress_ == Clock::time_point()) {
      queue->last_progress_ = now;
    }
    if (now - queue->last_progress_ < patience) continue;
    queue->sink_->Abandon();
    Abort(queue, ETIMEDOUT);
  }
}

void Outbox::DropUnverified() {
  waiting_.clear();
  unassigned_ = 0;
}

}  // namespace mvx
