#include "leader/outputs/kinds/socket.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/files.h"
#include "leader/outputs/budget.h"

namespace mvx {

namespace {

// How much of the send buffer is free. The kernel counts its own overhead there too.
size_t FreeInSendBuffer(int socket) {
  const SocketMemory memory = MemoryOf(socket);
  const uint32_t used = std::max(memory[SK_MEMINFO_WMEM_ALLOC], memory[SK_MEMINFO_WMEM_QUEUED]);
  return memory[SK_MEMINFO_SNDBUF] - std::min(used, memory[SK_MEMINFO_SNDBUF]);
}

}  // namespace

SocketSink::SocketSink(SinkKind kind, int socket) : Sink(kind, DuplicateWithinBudget(socket)) {}

size_t SocketSink::Room(bool /*blocks*/) const { return FreeInSendBuffer(fd()) / 8 * 7; }

ssize_t SocketSink::Send(const Message& message, std::string_view bytes, int flags) const {
  flags |= MSG_DONTWAIT | MSG_NOSIGNAL;
  if (message.address.empty() && message.control.empty())
    return OrError(send(fd(), bytes.data(), bytes.size(), flags));
  iovec data = {const_cast<char*>(bytes.data()), bytes.size()};
  const msghdr header = {
      .msg_name = message.address.empty() ? nullptr : const_cast<char*>(message.address.data()),
      .msg_namelen = static_cast<socklen_t>(message.address.size()),
      .msg_iov = &data,
      .msg_iovlen = 1,
      .msg_control = const_cast<char*>(message.control.data()),
      .msg_controllen = message.control.size(),
      .msg_flags = 0};
  return OrError(sendmsg(fd(), &header, flags));
}

ssize_t SocketSink::Write(const Message& message, std::string_view rest) {
  if (message.kind == Message::kData) return Send(message, rest, 0);
  if (message.kind == Message::kEnd) {
    shutdown(fd(), SHUT_WR);
  } else {
    setsockopt(fd(), IPPROTO_TCP, message.option, rest.data(), rest.size());
  }
  return 0;
}

bool SocketSink::TryToEnlarge(size_t size) {
  // The kernel doubles the value, which leaves room for its overhead.
  const int present = SocketOption(fd(), SOL_SOCKET, SO_SNDBUF);
  const int wanted = present / 2 + static_cast<int>(2 * size) + (64 << 10);
  if (SetSocketOption(fd(), SOL_SOCKET, SO_SNDBUFFORCE, wanted)) return true;
  // Without privilege there is a limit, which may be less than the buffer has grown to by itself.
  const int64_t limit =
      strtoll(ReadFile("/proc/sys/net/core/wmem_max").value_or("").c_str(), nullptr, 10);
  return limit > present / 2 && SetSocketOption(fd(), SOL_SOCKET, SO_SNDBUF, wanted) &&
         limit >= wanted;
}

SocketFile::SocketFile(FoundFile found, bool datagrams) : StreamFile(std::move(found), true) {
  facts_.socket = true;
  facts_.datagrams = datagrams;
  facts_.outside = !run_.boundary.IsInside(id_);
  AllowQueue();
}

std::optional<int64_t> SocketFile::HoldBehindSends(const FileCall& call) {
  const std::shared_ptr<Queue> queue = FindQueue();
  if (queue == nullptr) return std::nullopt;
  if (call.row.effect == Effect::kCorks && !queue->empty() && !call.remote.summary().faulty) {
    Messages option = MessagesOf(call.row, call.call, call.remote.regions(), queue->sink().kind());
    if (option.empty()) return std::nullopt;
    run_.outbox.Hold(queue, std::move(option.front()));
    return 0;
  }
  const int how = call.fd_in(1);
  if (call.row.effect != Effect::kShutsDown || (how != SHUT_WR && how != SHUT_RDWR))
    return std::nullopt;
  queue->OnShutDown();
  if (queue->empty() || facts_.datagrams) return std::nullopt;
  if (how == SHUT_RDWR) shutdown(queue->sink().fd(), SHUT_RD);
  run_.outbox.Hold(queue, {.kind = Message::kEnd});
  return 0;
}

uint64_t SocketFile::MostAtOnce() const {
  // The kernel may go over its limit by one piece, and the peer may take some meanwhile.
  constexpr uint64_t kSlack = uint64_t{128} << 10;
  return facts_.datagrams ? kNoSendLimit : FreeInSendBuffer(duplicate()) + kSlack;
}

int64_t SocketFile::SendPatience() const {
  const auto limit = SocketOption<timeval>(duplicate(), SOL_SOCKET, SO_SNDTIMEO);
  const int64_t milliseconds = limit.tv_sec * 1000 + (limit.tv_usec + 999) / 1000;
  return milliseconds > 0 ? std::min<int64_t>(milliseconds, INT32_MAX) : -1;
}

}  // namespace mvx
