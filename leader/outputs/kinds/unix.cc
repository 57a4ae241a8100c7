#include <fcntl.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "leader/outputs/kinds/kinds.h"
#include "leader/outputs/kinds/socket.h"

namespace mvx {

namespace {

// A peer can ask who has sent each message, and must not be told of more rights than the sender
// has.
class UnixSink : public SocketSink {
 public:
  UnixSink(int socket, int type, const RunBoundary& boundary)
      : SocketSink(type == SOCK_STREAM ? SinkKind::kConnection : SinkKind::kDatagrams, socket),
        has_connection_(type != SOCK_DGRAM),
        boundary_(boundary) {}

  bool Prepare(Message& message, FindSender find_sender) override {
    // The monitor has to see descriptors that are passed on, and credentials need their own check.
    if (!message.control.empty() || (has_connection_ && !message.address.empty())) return false;
    const Sender* sender = find_sender();
    if (sender == nullptr || (!message.address.empty() &&
                              !(sender->has_monitors_rights && sender->has_monitors_paths))) {
      return false;
    }
    if (sender->can_be_named) message.control = CredentialsControl(sender->credentials);
    // Without privilege the peer would see the monitor's process id. Receivers of datagrams, such
    // as logging daemons, use that, so those sends wait.
    return sender->can_be_named || (sender->has_monitors_rights && has_connection_);
  }

  // Only a send finds out whether a datagram's receiver is there.
  size_t Vouch(const Message& datagram, Trial trial) override {
    const size_t usual = SocketOption(fd(), SOL_SOCKET, SO_SNDBUF) / 4;
    if (has_connection_) return usual;
    // Nothing tells how many more a receiver takes. So the queue may take too many, and they hold
    // up those for other receivers. That is right only for a sender that would wait as long itself.
    const auto patience = SocketOption<timeval>(fd(), SOL_SOCKET, SO_SNDTIMEO);
    if (trial != Trial::kSentOrWouldWait || patience.tv_sec != 0 || patience.tv_usec != 0 ||
        boundary_.IsOwnDestination(fd(),
                                   datagram.address.empty() ? PeerName(fd()) : datagram.address)) {
      return 0;
    }
    last_sent_ = Clock::now();
    return std::max(usual, datagram.bytes.size());
  }
  bool lapses() const override { return !has_connection_; }
  bool HasLapsed() const override { return lapses() && Clock::now() - last_sent_ > kIdleLimit; }

  ssize_t Write(const Message& message, std::string_view rest) override {
    had_address_ = !message.address.empty();
    ssize_t result = SocketSink::Write(message, rest);
    if (result == -ESRCH) {
      // The sender has been killed, and its id is free. Its user and group still hold.
      auto credentials = Load<ucred>(&message.control[CMSG_LEN(0)]);
      credentials.pid = getpid();
      result =
          Send({.address = message.address, .control = CredentialsControl(credentials)}, rest, 0);
    }
    if (result > 0 && lapses()) last_sent_ = Clock::now();
    // The socket stays writable while the receiver at some address is full.
    return result == kFull && had_address_ ? kNotYet : result;
  }

  // An error about one destination is not for the next call to report.
  bool Reports(int error) const override { return error != EPIPE && !had_address_; }

 private:
  // After this long the receiver may have gone, which the next send has to report.
  static constexpr auto kIdleLimit = std::chrono::milliseconds(20);

  const bool has_connection_;
  const RunBoundary& boundary_;
  Clock::time_point last_sent_;
  bool had_address_ = false;
};

class UnixFile : public SocketFile {
 public:
  UnixFile(FoundFile found, int type)
      : SocketFile(std::move(found), /*datagrams=*/type != SOCK_STREAM), type_(type) {}

 private:
  std::unique_ptr<Sink> MakeSink() override {
    if (type_ != SOCK_DGRAM && PeerName(duplicate()).empty()) return nullptr;
    if (run_.boundary.MayLeadBackInside(duplicate(), id_)) return nullptr;
    return std::make_unique<UnixSink>(duplicate(), type_, run_.boundary);
  }

  const int type_;
};

}  // namespace

std::unique_ptr<File> MakeUnixFile(FoundFile found, int type) {
  return std::make_unique<UnixFile>(std::move(found), type);
}

}  // namespace mvx
