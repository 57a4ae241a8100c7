#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <utility>

#include "leader/outputs/kinds/kinds.h"
#include "leader/outputs/kinds/socket.h"

namespace mvx {

namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

int Count(int socket, unsigned request) {
  int count = 0;
  ioctl(socket, request, &count);
  return count;
}

tcp_info InfoOf(int socket) { return SocketOption<tcp_info>(socket, IPPROTO_TCP, TCP_INFO); }

// Debian's libc ends its tcp_info before tcpi_bytes_received.
uint64_t BytesReceived(int socket) {
  constexpr size_t kWord = 16;
  return SocketOption<std::array<uint64_t, kWord + 1>>(socket, IPPROTO_TCP, TCP_INFO)[kWord];
}

bool CanSend(int socket) {
  const uint8_t state = InfoOf(socket).tcpi_state;
  return state == TCP_ESTABLISHED || state == TCP_CLOSE_WAIT;
}

// Keeps a late message from destroying an upload.
//
// A client may write its whole upload into its own kernel's buffer, read what has come so far, and
// close. If a held message such as a TLS ticket arrives after that, the client's kernel resets the
// connection and discards what it has not sent. So a small message near the start of a connection
// waits while input streams in, until that has all arrived. This happens once for a connection.
class UploadGuard {
 public:
  bool PutsOff(int socket, size_t size) {
    if (began_) return StillArrives(socket);
    if (++messages_ > kEarlyMessages || size > kSmallMessage) return false;
    const uint64_t received = BytesReceived(socket);
    if (received < kSmallestWindow) return false;
    const SocketMemory memory = MemoryOf(socket);
    const bool piles_up =
        memory[SK_MEMINFO_RMEM_ALLOC] >= std::min(kPile, memory[SK_MEMINFO_RCVBUF] / 4);
    // A program that keeps up leaves no pile.
    if (!piles_up && (received < kUsualWindow || !HasJustReceived(InfoOf(socket)))) return false;
    began_ = last_read_ = last_unread_ = Clock::now();
    return StillArrives(socket);
  }

 private:
  static constexpr uint64_t kEarlyMessages = 64;
  static constexpr size_t kSmallMessage = 4096;
  // In the kernel's memory, which keeps the window closed until a piece is read to its end.
  static constexpr uint32_t kPile = 16 << 10;
  // A client has bytes left to send only once it has filled a window.
  static constexpr uint64_t kSmallestWindow = 1 << 10;
  static constexpr uint64_t kUsualWindow = 60 << 10;
  // How long the message waits for a program that does not read, and in all.
  static constexpr auto kIdleLimit = milliseconds(500);
  static constexpr auto kLimit = milliseconds(5000);

  // Once the program has made room, more takes a round trip to arrive.
  static microseconds PauseOf(const tcp_info& info) {
    return milliseconds(2) + 2 * microseconds(info.tcpi_rtt);
  }
  static bool HasJustReceived(const tcp_info& info) {
    return milliseconds(info.tcpi_last_data_recv) < PauseOf(info);
  }

  bool StillArrives(int socket) {
    const Clock::time_point now = Clock::now();
    const int unread = Count(socket, SIOCINQ);
    if (std::exchange(unread_, unread) != unread) last_read_ = now;
    if (unread > 0) last_unread_ = now;
    const tcp_info info = InfoOf(socket);
    const bool arrives = now - last_unread_ < PauseOf(info) || HasJustReceived(info);
    if (info.tcpi_state == TCP_ESTABLISHED && arrives && now - last_read_ < kIdleLimit &&
        now - began_.value_or(now) < kLimit) {
      return true;
    }
    began_.reset();
    messages_ = kEarlyMessages;
    return false;
  }

  uint64_t messages_ = 0;
  int unread_ = 0;
  std::optional<Clock::time_point> began_;
  Clock::time_point last_read_;
  Clock::time_point last_unread_;
};

class TcpSink : public SocketSink {
 public:
  explicit TcpSink(int socket) : SocketSink(SinkKind::kTcp, socket) {}
  // The last close of a lingering socket would block the monitor. The kernel sends the rest anyway.
  ~TcpSink() override {
    if (!program_closes_ && TcpSink::Lingers())
      SetSocketOption(fd(), SOL_SOCKET, SO_LINGER, linger{0, 0});
  }

  bool PutsOff(size_t size) override { return uploads_.PutsOff(fd(), size); }

  bool Lingers() const override {
    const auto option = SocketOption<linger>(fd(), SOL_SOCKET, SO_LINGER);
    return option.l_onoff != 0 && option.l_linger != 0;
  }
  void LeaveCloseToProgram() override { program_closes_ = true; }

  void Enlarge(size_t size, bool /*run_has_ended*/) override {
    SetSocketOption(fd(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
    // The kernel gives up on a closed connection whose peer takes nothing for about as long.
    constexpr int kPatienceMs = 5 * 60 * 1000;
    if (!TryToEnlarge(size) && SocketOption(fd(), IPPROTO_TCP, TCP_USER_TIMEOUT) == 0)
      SetSocketOption(fd(), IPPROTO_TCP, TCP_USER_TIMEOUT, kPatienceMs);
  }

  void Abandon() override { ResetAtClose(fd()); }
  bool HasBytesOnTheirWay() const override { return CanSend(fd()) && Count(fd(), SIOCOUTQ) > 0; }

  static void ResetAtClose(int socket) {
    SetSocketOption(socket, SOL_SOCKET, SO_LINGER, linger{1, 0});
  }

 private:
  UploadGuard uploads_;
  bool program_closes_ = false;
};

class TcpFile : public SocketFile {
 public:
  explicit TcpFile(FoundFile found) : SocketFile(std::move(found), /*datagrams=*/false) {}

  int64_t AfterCall(const FileCall& call, int64_t result) override {
    if (result > 0 && std::cmp_equal(result, call.remote.send_limit())) AnnounceRoom(call);
    return SocketFile::AfterCall(call, result);
  }

  // Nobody knows whether the program had finished its reply.
  void OnHalt() override {
    if (!facts_.outside || !CanSend(duplicate())) return;
    TcpSink::ResetAtClose(duplicate());
    if (const std::shared_ptr<Queue> queue = OpenQueue()) run_.outbox.CutShort(queue);
  }

 private:
  std::unique_ptr<Sink> MakeSink() override {
    if (!CanSend(duplicate()) || run_.boundary.MayLeadBackInside(duplicate())) return nullptr;
    return std::make_unique<TcpSink>(duplicate());
  }

  // The kernel has taken all of a shortened send. The program sees a short count and waits for an
  // edge, which comes only after a real lack of room. Setting this option makes one if there is
  // room, and polling asks for one if there is none.
  static void AnnounceRoom(const FileCall& call) {
    const UniqueFd socket = call.thread.Borrow(call.fd);
    pollfd room = {socket.get(), POLLOUT, 0};
    poll(&room, 1, 0);
    SetSocketOption(socket.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                    SocketOption(socket.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT));
  }
};

}  // namespace

std::unique_ptr<File> MakeTcpFile(FoundFile found) {
  return std::make_unique<TcpFile>(std::move(found));
}

}  // namespace mvx
