#include "proto/socket_channel.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "base/files.h"
#include "base/process/blocked_signals.h"

namespace mvx {
namespace {

// A frame is a message's size, then the message. One reserved size marks the orderly end, which
// the end of the socket cannot: a crash looks the same.
using Header = uint32_t;
constexpr Header kGoodbye = UINT32_MAX;
static_assert(kMaxMessageSize < kGoodbye);

constexpr size_t kReadSize = size_t{256} << 10;
// The more the kernel takes at once, the less is left for the channel's thread. It caps this.
constexpr int kSendBufferSize = 4 << 20;

// Rebuilds messages from a byte stream.
class FrameReader {
 public:
  // Returns a status once the stream has ended.
  std::optional<absl::Status> Consume(std::string_view bytes, const Channel::Receiver& receiver) {
    while (!bytes.empty()) {
      Take(bytes, header_, sizeof(Header));
      if (header_.size() < sizeof(Header)) break;
      Header size = 0;
      std::memcpy(&size, header_.data(), sizeof(size));
      if (size == kGoodbye) return absl::OkStatus();
      if (size > kMaxMessageSize) return absl::DataLossError("the peer sent an oversized message");
      if (message_.empty()) message_.reserve(size);
      Take(bytes, message_, size);
      if (message_.size() < size) break;
      header_.clear();
      receiver.on_message(std::exchange(message_, {}));
    }
    return std::nullopt;
  }

 private:
  static void Take(std::string_view& from, std::string& to, size_t full_size) {
    const size_t count = std::min(from.size(), full_size - to.size());
    to.append(from.substr(0, count));
    from.remove_prefix(count);
  }

  std::string header_;
  std::string message_;
};

// Send writes on the caller's thread. The channel's own thread reads, and writes only what did not
// fit into the socket.
class SocketChannel final : public Channel {
 public:
  SocketChannel(UniqueFd socket, UniqueFd wake)
      : socket_(std::move(socket)), wake_(std::move(wake)) {}
  SocketChannel(const SocketChannel&) = delete;
  SocketChannel& operator=(const SocketChannel&) = delete;

  ~SocketChannel() override {
    dropped_ = true;
    shutdown(socket_.get(), SHUT_RDWR);
    if (thread_.joinable()) thread_.join();
  }

  void Start(Receiver receiver) override {
    const BlockedSignals blocked;
    thread_ = std::thread([this, receiver = std::move(receiver)] {
      absl::Status reason = Serve(receiver);
      {
        const std::lock_guard lock(mutex_);
        StopSending();
      }
      // Tells a peer that is closing that all has arrived.
      shutdown(socket_.get(), SHUT_WR);
      if (!dropped_) receiver.on_closed(std::move(reason));
    });
  }

  void Send(Message message) override {
    const auto size = static_cast<Header>(std::min(message->size(), kMaxMessageSize + 1));
    const std::lock_guard lock(mutex_);
    Enqueue({size, std::move(message)});
  }

  size_t Backlog() const override { return backlog_; }

  void Close(absl::Duration patience) override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    Enqueue({kGoodbye, std::make_shared<const std::string>()});
    open_ = false;
    drained_.wait_until(lock, absl::ToChronoTime(absl::Now() + patience),
                        [this] { return queue_.empty(); });
  }

  std::string_view transport() const override { return "local"; }

 private:
  struct Frame {
    Header header;
    Message message;

    size_t size() const { return sizeof(header) + message->size(); }
  };

  void Enqueue(Frame frame) {
    if (!open_) return;
    backlog_ += frame.size();
    queue_.push_back(std::move(frame));
    if (queue_.size() > 1) return;
    WriteSome();
    if (!queue_.empty()) eventfd_write(wake_.get(), 1);
  }

  // Makes one attempt only, so that a large message does not keep its sender busy.
  void WriteSome() {
    if (queue_.empty()) return;
    Frame& frame = queue_.front();
    const size_t of_header = std::min(written_, sizeof(Header));
    const size_t of_message = written_ - of_header;
    iovec parts[] = {
        {reinterpret_cast<char*>(&frame.header) + of_header, sizeof(Header) - of_header},
        {const_cast<char*>(frame.message->data()) + of_message, frame.message->size() - of_message},
    };
    msghdr request = {};
    request.msg_iov = parts;
    request.msg_iovlen = std::size(parts);
    const ssize_t count = sendmsg(socket_.get(), &request, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) {
      if (errno == EAGAIN) return;
      // The reader reports the failure, once it has delivered what the peer sent before it.
      StopSending();
      shutdown(socket_.get(), SHUT_RDWR);
      return;
    }
    backlog_ -= count;
    written_ += count;
    if (written_ == frame.size()) {
      queue_.pop_front();
      written_ = 0;
      if (queue_.empty()) drained_.notify_all();
    }
  }

  void StopSending() {
    open_ = false;
    queue_.clear();
    backlog_ = 0;
    drained_.notify_all();
  }

  absl::Status Serve(const Receiver& receiver) {
    FrameReader reader;
    const auto buffer = std::make_unique_for_overwrite<char[]>(kReadSize);
    while (!dropped_) {
      pollfd watched[] = {{socket_.get(), POLLIN, 0}, {wake_.get(), POLLIN, 0}};
      if (backlog_ > 0) watched[0].events |= POLLOUT;
      if (poll(watched, std::size(watched), -1) < 0 && errno != EINTR) return ErrnoError("poll");
      if (eventfd_t ignored = 0; watched[1].revents != 0) eventfd_read(wake_.get(), &ignored);
      if ((watched[0].revents & POLLOUT) != 0) {
        const std::lock_guard lock(mutex_);
        WriteSome();
      }
      if ((watched[0].revents & ~POLLOUT) == 0) continue;

      const ssize_t count = recv(socket_.get(), buffer.get(), kReadSize, MSG_DONTWAIT);
      if (count < 0 && errno == EAGAIN) continue;
      if (count <= 0) break;
      const std::string_view bytes(buffer.get(), count);
      if (std::optional<absl::Status> end = reader.Consume(bytes, receiver)) return *end;
    }
    return closing_ ? absl::OkStatus() : absl::UnavailableError("the connection was lost");
  }

  const UniqueFd socket_;
  const UniqueFd wake_;
  std::thread thread_;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> dropped_ = false;
  std::atomic<size_t> backlog_ = 0;

  std::mutex mutex_;  // Guards the rest, and changes to backlog_.
  std::condition_variable drained_;
  bool open_ = true;
  std::deque<Frame> queue_;
  size_t written_ = 0;  // Of the first frame.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Channel>> MakeSocketChannel(UniqueFd socket) {
  UniqueFd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake.valid()) return ErrnoError("eventfd");
  if (setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &kSendBufferSize, sizeof(int)) != 0) {
    return ErrnoError("cannot set up the channel's socket");
  }
  return std::make_unique<SocketChannel>(std::move(socket), std::move(wake));
}

}  // namespace mvx
