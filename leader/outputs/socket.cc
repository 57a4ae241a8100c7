#include "leader/outputs/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

template <typename T>
T SocketOption(int socket, int level, int name) {
  T value = {};
  socklen_t size = sizeof value;
  getsockopt(socket, level, name, &value, &size);
  return value;
}

class TcpSink : public Sink {
 public:
  using Sink::Sink;
  ~TcpSink() override {
    // The last close of a lingering socket would block the monitor. The kernel sends the rest
    // anyway.
    const auto lingers = SocketOption<linger>(fd(), SOL_SOCKET, SO_LINGER);
    if (lingers.l_onoff != 0 && lingers.l_linger != 0) SetLinger({0, 0});
  }

  ssize_t Write(std::string_view bytes) override {
    return send(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  void Finish() override { shutdown(fd(), SHUT_WR); }
  void Abandon() override { SetLinger({1, 0}); }  // The last close then resets the connection.

 private:
  void SetLinger(linger value) { setsockopt(fd(), SOL_SOCKET, SO_LINGER, &value, sizeof value); }
};

class SocketFile : public StreamFile {
 public:
  SocketFile(RunFiles& run, FileId id, UniqueFd duplicate)
      : StreamFile(std::move(duplicate), !run.boundary.IsInside(id)), run_(run), inode_(id.second) {
    facts_.socket = true;
  }

  bool has_sink() const override { return true; }
  std::shared_ptr<Outbox::Queue> FindQueue() const override { return run_.outbox.Find(inode_); }

  std::shared_ptr<Outbox::Queue> OpenQueue() override {
    const int socket = duplicate_.get();
    if (run_.boundary.MayLeadBackInside(socket)) return nullptr;
    if (std::shared_ptr<Outbox::Queue> known = FindQueue()) return known;
    // A Unix peer would see the monitor's credentials.
    if (SocketOption<int>(socket, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP) return nullptr;
    const uint8_t state = SocketOption<tcp_info>(socket, IPPROTO_TCP, TCP_INFO).tcpi_state;
    if (state != TCP_ESTABLISHED && state != TCP_CLOSE_WAIT) return nullptr;
    return run_.outbox.Open(inode_,
                            [&] { return std::make_unique<TcpSink>(std::move(duplicate_)); });
  }

  std::optional<int64_t> HoldBehindSends(const FileCall& call) override {
    const auto how = static_cast<int>(call.call.args[1]);
    if (call.row.effect != Effect::kShutsDown || (how != SHUT_WR && how != SHUT_RDWR))
      return std::nullopt;
    const std::shared_ptr<Outbox::Queue> queue = FindQueue();
    if (queue == nullptr) return std::nullopt;
    queue->Close();
    if (queue->empty()) return std::nullopt;
    if (how == SHUT_RDWR) shutdown(duplicate_.get(), SHUT_RD);
    run_.outbox.HoldEnd(queue);
    return 0;
  }

  std::optional<int64_t> BeforeCall(const FileCall& call) override {
    if (call.row.sends || call.row.effect == Effect::kSetsEncoding) {
      if (const std::optional<int64_t> result = LetHeldSendsLeave(call)) return result;
    }
    return StreamFile::BeforeCall(call);
  }

  // A held send may have taken the error that this receive would have met.
  int64_t AfterCall(const FileCall& call, int64_t result) override {
    if (result != 0 || !call.row.receives) return result;
    const std::shared_ptr<Outbox::Queue> queue = FindQueue();
    return queue != nullptr ? -queue->TakeError() : 0;
  }

 private:
  // Waits until the queue is empty, so that the call does not overtake it. Returns the call's
  // result if it cannot wait, or if it has to report the failure of a held send.
  std::optional<int64_t> LetHeldSendsLeave(const FileCall& call) {
    const std::shared_ptr<Outbox::Queue> queue = FindQueue();
    if (queue == nullptr) return std::nullopt;
    queue->Revoke();
    const bool waits = !call.row.sends || (!facts_.never_blocks &&
                                           !(SocketFlagsOf(call.row, call.call) & MSG_DONTWAIT));
    for (run_.outbox.Send(queue); !queue->empty(); run_.outbox.Send(queue)) {
      if (!queue->blocked()) {
        call.thread.AwaitFollowers();
        continue;
      }
      // A real send has just failed, so an edge-triggered epoll will report the socket again.
      if (!waits) return -EAGAIN;
      const int64_t ready = call.thread.AwaitWritable(call.fd, SendPatience());
      if (IsInterrupted(ready)) return kRestartIfAsked;
      if (ready == 0) return -EAGAIN;
    }
    if (!call.row.sends || !queue->has_error()) return std::nullopt;
    return -queue->TakeError();
  }

  // How many milliseconds a blocking send may wait, or -1.
  int64_t SendPatience() const {
    const auto limit = SocketOption<timeval>(duplicate_.get(), SOL_SOCKET, SO_SNDTIMEO);
    const int64_t milliseconds = limit.tv_sec * 1000 + (limit.tv_usec + 999) / 1000;
    return milliseconds > 0 ? std::min<int64_t>(milliseconds, INT32_MAX) : -1;
  }

  RunFiles& run_;
  const ino_t inode_;
};

}  // namespace

std::unique_ptr<File> MakeSocketFile(RunFiles& run, FileId id, UniqueFd duplicate) {
  return std::make_unique<SocketFile>(run, id, std::move(duplicate));
}

}  // namespace mvx
