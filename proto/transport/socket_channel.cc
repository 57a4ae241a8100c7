#include "proto/transport/socket_channel.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/time/clock.h"
#include "base/files.h"
#include "proto/transport/pump.h"

namespace mvx {
namespace {

// A frame is a message's size, then the message. One reserved size marks the orderly end, which
// the end of the socket cannot: a crash looks the same.
using FrameSize = uint32_t;
constexpr FrameSize kGoodbyeFrame = UINT32_MAX;
static_assert(kMaxMessageSize < kGoodbyeFrame);

constexpr size_t kReadSize = size_t{256} << 10;
// A large buffer leaves less for the pump to write. The kernel may grant a smaller one.
constexpr int kSendBufferSize = 4 << 20;

// Rebuilds messages from a byte stream.
class FrameReader {
 public:
  // Returns a status once the stream has ended.
  std::optional<absl::Status> Consume(std::string_view bytes, const Channel::Receiver& receiver) {
    while (!bytes.empty()) {
      Take(bytes, header_, sizeof(FrameSize));
      if (header_.size() < sizeof(FrameSize)) break;
      FrameSize size = 0;
      std::memcpy(&size, header_.data(), sizeof(size));
      if (size == kGoodbyeFrame) return absl::OkStatus();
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

// Send writes on the caller's thread. The pump reads, and writes only what did not fit into the
// socket.
class SocketChannel final : public Channel {
 public:
  SocketChannel(UniqueFd socket, UniqueFd wake)
      : socket_(std::move(socket)),
        pump_(socket_.get(), std::move(wake), [this] { return Step(); }) {}

  void Start(Receiver receiver) override {
    receiver_ = std::move(receiver);
    pump_.Start();
  }
  void Attend(int signal) override { pump_.Attend(signal); }
  void Poll() override { pump_.Poll(); }

  void Send(Message message) override {
    const auto size = static_cast<FrameSize>(std::min(message->size(), kMaxMessageSize + 1));
    const std::lock_guard lock(mutex_);
    Enqueue({size, std::move(message)});
  }

  size_t Backlog() const override { return backlog_; }

  void Close(absl::Duration patience) override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    Enqueue({kGoodbyeFrame, std::make_shared<const std::string>()});
    open_ = false;
    lock.unlock();
    pump_.Await(absl::Now() + patience, [this] { return backlog_ == 0; });
  }

  std::string_view transport() const override { return "local"; }

 private:
  struct Frame {
    FrameSize header;
    Message message;

    size_t size() const { return sizeof(header) + message->size(); }
  };

  void Enqueue(Frame frame) {
    if (!open_) return;
    backlog_ += frame.size();
    queue_.push_back(std::move(frame));
    if (queue_.size() > 1) return;
    WriteSome();
    if (!queue_.empty()) pump_.Nudge();
  }

  // Makes one attempt only, so that a large message does not keep its sender busy.
  Pump::Need WriteSome() {
    if (queue_.empty()) return Pump::Need::kInput;
    Frame& frame = queue_.front();
    const size_t of_header = std::min(written_, sizeof(FrameSize));
    const size_t of_message = written_ - of_header;
    iovec parts[] = {
        {reinterpret_cast<char*>(&frame.header) + of_header, sizeof(FrameSize) - of_header},
        {const_cast<char*>(frame.message->data()) + of_message, frame.message->size() - of_message},
    };
    msghdr request = {};
    request.msg_iov = parts;
    request.msg_iovlen = std::size(parts);
    const ssize_t count = sendmsg(socket_.get(), &request, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) {
      if (errno == EAGAIN) return Pump::Need::kInputOrRoom;
      // The reader reports the failure, once it has delivered what the peer sent before it.
      StopSending();
      shutdown(socket_.get(), SHUT_RDWR);
      return Pump::Need::kNothing;
    }
    backlog_ -= count;
    written_ += count;
    if (written_ == frame.size()) {
      queue_.pop_front();
      written_ = 0;
    }
    return queue_.empty() ? Pump::Need::kInput : Pump::Need::kNothing;
  }

  void StopSending() {
    open_ = false;
    queue_.clear();
    backlog_ = 0;
  }

  Pump::Need Step() {
    const ssize_t count = recv(socket_.get(), buffer_.get(), kReadSize, MSG_DONTWAIT);
    std::optional<absl::Status> end;
    if (count > 0) {
      end = reader_.Consume({buffer_.get(), static_cast<size_t>(count)}, receiver_);
    } else if (count == 0 || errno != EAGAIN) {
      end = closing_ ? absl::OkStatus() : ConnectionLost();
    }
    std::unique_lock lock(mutex_);
    if (!end) {
      const Pump::Need need = WriteSome();
      return count == kReadSize ? Pump::Need::kNothing : need;
    }
    StopSending();
    lock.unlock();
    // Tells a peer that is closing that all has arrived.
    shutdown(socket_.get(), SHUT_WR);
    if (!pump_.dropped()) receiver_.on_closed(*std::move(end));
    return Pump::Need::kNoMoreSteps;
  }

  const UniqueFd socket_;
  // Only the pump's steps use the next three members.
  Receiver receiver_;
  FrameReader reader_;
  const std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(kReadSize);

  std::atomic<bool> closing_ = false;
  std::atomic<size_t> backlog_ = 0;

  std::mutex mutex_;  // Guards the three members below, and changes to backlog_.
  bool open_ = true;
  std::deque<Frame> queue_;
  size_t written_ = 0;  // How much of the first frame has been sent.

  Pump pump_;  // Last, so that its steps end first.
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
