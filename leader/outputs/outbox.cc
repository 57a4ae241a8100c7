#include "leader/outputs/outbox.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/process/blocked_signals.h"

namespace mvx {

namespace {

template <typename T>
T Option(int socket, int level, int name) {
  T value = {};
  socklen_t size = sizeof value;
  getsockopt(socket, level, name, &value, &size);
  return value;
}

}  // namespace

Outbox::Reference::Reference(std::shared_ptr<Connection> connection, DescriptorHint& hint)
    : connection_(std::move(connection)), hint_(hint) {
  connection_->references_.push_back(this);
  hint_.owner = DescriptorHint::kNobody;
  hint_.flags |= DescriptorHint::kQueued;
}

Outbox::Reference::~Reference() {
  if (!closed_by_agent_) hint_.flags = 0;
  std::erase(connection_->references_, this);
  if (connection_->granted_ == this) connection_->granted_ = nullptr;
}

void Outbox::Reference::Grant(uint32_t slot) {
  connection_->Revoke();
  connection_->granted_ = this;
  hint_.credit =
      static_cast<int32_t>(kConnectionLimit - std::min(connection_->held_, kConnectionLimit));
  hint_.owner = static_cast<uint16_t>(slot);
}

Outbox::Connection::Connection(Outbox& outbox, ino_t inode, UniqueFd socket)
    : outbox_(outbox), inode_(inode), socket_(std::move(socket)) {}

Outbox::Connection::~Connection() {
  outbox_.connections_.erase(inode_);
  // The last close of a lingering socket would block the monitor. The kernel sends the rest anyway.
  if (const auto lingers = Option<linger>(socket_.get(), SOL_SOCKET, SO_LINGER);
      lingers.l_onoff != 0 && lingers.l_linger != 0) {
    const linger off = {};
    setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &off, sizeof off);
  }
}

void Outbox::Connection::Revoke() {
  if (granted_ != nullptr) std::exchange(granted_, nullptr)->hint_.owner = DescriptorHint::kNobody;
}

Outbox::~Outbox() {
  if (!watcher_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  watcher_.join();
}

std::shared_ptr<Outbox::Connection> Outbox::Find(ino_t inode) const {
  const auto entry = connections_.find(inode);
  return entry != connections_.end() ? entry->second.lock() : nullptr;
}

std::shared_ptr<Outbox::Connection> Outbox::Open(ino_t inode, UniqueFd& socket) {
  if (std::shared_ptr<Connection> known = Find(inode)) return known;
  // A Unix peer would see the monitor's credentials.
  if (Option<int>(socket.get(), SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP) return nullptr;
  const uint8_t state = Option<tcp_info>(socket.get(), IPPROTO_TCP, TCP_INFO).tcpi_state;
  if ((state != TCP_ESTABLISHED && state != TCP_CLOSE_WAIT) || !StartWatcher()) return nullptr;
  auto connection = std::make_shared<Connection>(*this, inode, std::move(socket));
  connections_[inode] = connection;
  return connection;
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

void Outbox::Hold(const std::shared_ptr<Connection>& connection, std::string_view bytes) {
  if (connection->failed_ || bytes.empty()) return;
  connection->held_ += bytes.size();
  total_ += bytes.size();
  if (total_ > kTotalLimit / 2) bell_.page().queues_full = 1;
  if (!std::exchange(sealed_, false) && unassigned_ > 0 &&
      waiting_.back().connection == connection && !waiting_.back().bytes.empty()) {
    waiting_.back().bytes += bytes;
    return;
  }
  waiting_.push_back({connection, std::string(bytes)});
  if (hold_times_ != nullptr) waiting_.back().since = Clock::now();
  ++unassigned_;
}

void Outbox::HoldShutdown(const std::shared_ptr<Connection>& connection) {
  connection->Close();
  connection->shutdown_due_ = true;
  waiting_.push_back({connection, ""});
  ++unassigned_;
}

void Outbox::Assign(size_t count, uint64_t batch) {
  for (; count > 0; --count) waiting_[waiting_.size() - unassigned_--].batch = batch;
}

void Outbox::Pump(uint64_t verified) {
  std::vector<std::shared_ptr<Connection>> due;
  for (; waiting_.size() > unassigned_ && waiting_.front().batch <= verified;
       waiting_.pop_front()) {
    Waiting& send = waiting_.front();
    Connection& connection = *send.connection;
    if (hold_times_ != nullptr && !send.bytes.empty())
      hold_times_->Observe(Clock::now() - send.since);
    if (connection.failed_) {
      Release(connection, send.bytes.size());
      continue;
    }
    if (connection.ready_.empty() && !connection.blocked_) due.push_back(send.connection);
    connection.shutdown_verified_ |= send.bytes.empty();
    if (connection.ready_.empty()) {
      connection.ready_ = std::move(send.bytes);
    } else {
      connection.ready_ += send.bytes;
    }
  }
  for (const ino_t inode : writable_.Take()) {
    if (std::shared_ptr<Connection> connection = Find(inode)) due.push_back(std::move(connection));
  }
  for (const std::shared_ptr<Connection>& connection : due) Send(connection);
}

void Outbox::Release(Connection& connection, size_t size) {
  connection.held_ -= size;
  total_ -= size;
  if (total_ <= kTotalLimit / 2 && bell_.page().queues_full.load() != 0)
    bell_.page().queues_full = 0;
  if (connection.granted_ != nullptr)
    connection.granted_->hint_.credit += static_cast<int32_t>(size);
}

void Outbox::Send(const std::shared_ptr<Connection>& connection) {
  Connection& c = *connection;
  while (c.sent_ < c.ready_.size()) {
    const ssize_t sent = send(c.socket_.get(), &c.ready_[c.sent_], c.ready_.size() - c.sent_,
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return Abort(connection, errno);
    if (sent < 0) {
      c.ready_.erase(0, std::exchange(c.sent_, 0));
      return SetBlocked(connection, true);
    }
    c.sent_ += sent;
    c.last_progress_ = {};
    Release(c, sent);
  }
  c.ready_ = std::string();
  c.sent_ = 0;
  if (std::exchange(c.shutdown_verified_, false)) {
    shutdown(c.socket_.get(), SHUT_WR);
    c.shutdown_due_ = false;
  }
  SetBlocked(connection, false);
}

void Outbox::Abort(const std::shared_ptr<Connection>& connection, int error) {
  Connection& c = *connection;
  c.Revoke();
  c.failed_ = true;
  c.open_ = c.shutdown_due_ = c.shutdown_verified_ = false;
  // The program's own send meets EPIPE again. Any other error is reported only once.
  c.error_ = error == EPIPE ? 0 : error;
  for (Reference* reference : c.references_) reference->hint_.flags = DescriptorHint::kQueued;
  Release(c, c.ready_.size() - std::exchange(c.sent_, 0));
  c.ready_ = std::string();
  SetBlocked(connection, false);
}

void Outbox::SetBlocked(const std::shared_ptr<Connection>& connection, bool blocked) {
  Connection& c = *connection;
  if (!blocked && !c.blocked_) return;
  epoll_event event = {EPOLLOUT | EPOLLONESHOT, {.u64 = c.inode_}};
  const int operation = !blocked ? EPOLL_CTL_DEL : c.blocked_ ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  if (epoll_ctl(epoll_.get(), operation, c.socket_.get(), &event) != 0 && blocked) {
    return Abort(connection, ENOBUFS);
  }
  c.blocked_ = blocked;
  if (blocked) {
    blocked_.insert(connection);
  } else {
    blocked_.erase(connection);
  }
}

void Outbox::DropStalled(Clock::duration patience) {
  const Clock::time_point now = Clock::now();
  for (const std::shared_ptr<Connection>& connection :
       std::vector(blocked_.begin(), blocked_.end())) {
    if (!connection->references_.empty() || connection->last_progress_ == Clock::time_point()) {
      connection->last_progress_ = now;
    }
    if (now - connection->last_progress_ < patience) continue;
    // A reset tells the peer that the stream is incomplete.
    const linger reset = {1, 0};
    setsockopt(connection->socket_.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    Abort(connection, ETIMEDOUT);
  }
}

void Outbox::DropUnverified() {
  waiting_.clear();
  unassigned_ = 0;
}

}  // namespace mvx
