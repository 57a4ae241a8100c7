#include "proto/transport/grpc_channel.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/status.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/grpc_call.h"
#include "proto/transport/pump.h"
#include "proto/transport/tcp.h"
#include "proto/transport/tls.h"

namespace mvx {

namespace {

constexpr char kMethod[] = "/mvx.wire.Follower/Follow";
constexpr auto kLivenessCheckInterval = std::chrono::seconds(10);

// Send writes on the caller's thread. The pump reads, and writes only what was left over.
class GrpcChannel final : public Channel {
 public:
  GrpcChannel(std::unique_ptr<GrpcCall> call, UniqueFd wake)
      : call_(std::move(call)), pump_(socket(), std::move(wake), [this] { return Step(); }) {}

  void Start(Receiver receiver) override {
    receiver_ = std::move(receiver);
    pump_.Start();
  }
  void Attend(int signal) override { pump_.Attend(signal); }
  void Poll() override { pump_.Poll(); }

  void Send(Message message) override {
    const std::lock_guard lock(mutex_);
    if (broken_ || said_goodbye_ || heard_goodbye_) return;
    const bool idle = call_->drained();
    call_->Send(PartKind::kLast, std::move(message));
    if (idle && Write() != Pump::Need::kInput) pump_.Nudge();
  }

  size_t Backlog() const override {
    const std::lock_guard lock(mutex_);
    return broken_ ? 0 : call_->backlog();
  }

  void Close(absl::Duration patience) override {
    {
      const std::lock_guard lock(mutex_);
      if (!broken_ && !heard_goodbye_ && !std::exchange(said_goodbye_, true)) {
        call_->Send(PartKind::kGoodbye);
        Write();
      }
    }
    pump_.Nudge();
    pump_.Await(absl::Now() + patience, [this] {
      const std::lock_guard lock(mutex_);
      return ended_ || (!said_goodbye_ && (broken_ || call_->drained()));
    });
  }

  std::string_view transport() const override { return "grpc"; }

 private:
  int socket() const { return call_->connection().socket(); }

  // A failure is left for the read to report, after all that arrived before it.
  Pump::Need Write() {
    if (broken_) return Pump::Need::kInput;
    const absl::StatusOr<bool> more = call_->Write();
    broken_ = !more.ok();
    if (broken_) {
      shutdown(socket(), SHUT_RDWR);
      return Pump::Need::kNothing;
    }
    if (*more) return Pump::Need::kNothing;
    return call_->connection().flushed() ? Pump::Need::kInput : Pump::Need::kInputOrRoom;
  }

  // Whether the peer's host has vanished.
  bool IsForsaken() {
    const auto now = Clock::now();
    if (now < next_liveness_check_) return false;
    next_liveness_check_ = now + kLivenessCheckInterval;
    return HasStoppedAcknowledging(socket());
  }

  // Takes the messages out of what has arrived. Returns a status once nothing more will.
  std::optional<absl::Status> Sort() {
    for (auto& parts = call_->received(); !parts.empty(); parts.pop_front()) {
      auto& [kind, message] = parts.front();
      if (kind == PartKind::kFarewell && said_goodbye_) return absl::OkStatus();
      if (heard_goodbye_ || (kind != PartKind::kLast && kind != PartKind::kGoodbye)) {
        return absl::DataLossError("the peer sent a malformed message");
      }
      heard_goodbye_ = kind == PartKind::kGoodbye;
      if (heard_goodbye_) {
        call_->Send(PartKind::kFarewell);
      } else {
        arrived_.push_back(std::move(message));
      }
    }
    return std::nullopt;
  }

  Pump::Need Step() {
    std::unique_lock lock(mutex_);
    const absl::StatusOr<bool> more = call_->Read();
    std::optional<absl::Status> end = Sort();
    if (!end && (!more.ok() || IsForsaken())) {
      end = absl::IsDataLoss(more.status()) ? more.status() : ConnectionLost();
    }
    Pump::Need need = Write();
    if (end) {
      ended_ = broken_ = true;
      need = Pump::Need::kNoMoreSteps;
      if (!end->ok()) shutdown(socket(), SHUT_RDWR);
    } else if (*more) {
      need = Pump::Need::kNothing;
    }
    if (heard_goodbye_) end = absl::OkStatus();
    lock.unlock();

    for (std::string& message : arrived_) {
      if (!pump_.dropped()) receiver_.on_message(std::move(message));
    }
    arrived_.clear();
    if (end && !pump_.dropped() && !std::exchange(reported_, true))
      receiver_.on_closed(*std::move(end));
    return need;
  }

  // Only the pump's steps use the next four members.
  Receiver receiver_;
  std::vector<std::string> arrived_;
  bool reported_ = false;
  Clock::time_point next_liveness_check_;

  mutable std::mutex mutex_;  // Guards the five members below.
  const std::unique_ptr<GrpcCall> call_;
  bool said_goodbye_ = false;
  bool heard_goodbye_ = false;
  bool broken_ = false;  // Nothing more can be written.
  bool ended_ = false;   // Nothing more will be read.

  Pump pump_;  // Last, so that its steps end first.
};

absl::StatusOr<std::unique_ptr<Channel>> MakeGrpcChannel(std::unique_ptr<GrpcCall> call) {
  UniqueFd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake.valid()) return ErrnoError("eventfd");
  return std::make_unique<GrpcChannel>(std::move(call), std::move(wake));
}

absl::Status TimedOut() { return absl::DeadlineExceededError("the handshake timed out"); }

// Moves the call's bytes until `done` holds.
absl::Status Drive(GrpcCall& call, absl::Time deadline, const std::function<bool()>& done) {
  for (const TlsConnection& connection = call.connection();;) {
    // What the peer said before it hung up explains more than a write that failed for it.
    absl::Status status = call.Read().status();
    status.Update(call.Write().status());
    if (done()) return absl::OkStatus();
    if (!status.ok()) return status;
    if (!AwaitSocket(connection.socket(), connection.flushed() ? POLLIN : POLLIN | POLLOUT,
                     deadline)) {
      return TimedOut();
    }
  }
}

absl::StatusOr<UniqueFd> Dial(const NetworkAddress& address, absl::Time deadline) {
  UniqueFd connection(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection.valid()) return SocketFailure(errno);
  MVX_RETURN_IF_ERROR(PrepareConnection(connection.get()));
  int error = connect(connection.get(), address.get(), address.size) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    if (!AwaitSocket(connection.get(), POLLOUT, deadline)) return TimedOut();
    socklen_t size = sizeof error;
    getsockopt(connection.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error == ETIMEDOUT) return TimedOut();
  if (error != 0) return SocketFailure(error);
  return connection;
}

absl::StatusOr<std::unique_ptr<Channel>> Call(const Endpoint& follower,
                                              const NetworkAddress& address,
                                              const Credentials& credentials, absl::Time deadline) {
  MVX_ASSIGN_OR_RETURN(UniqueFd socket, Dial(address, deadline));
  MVX_ASSIGN_OR_RETURN(
      TlsConnection connection,
      TlsConnection::AsLeader(std::move(socket), credentials, follower.host, deadline));

  auto call = std::make_unique<GrpcCall>(std::move(connection), Role::kLeader);
  call->Place(follower.ToString(), kMethod);
  MVX_RETURN_IF_ERROR(Drive(*call, deadline, [&] { return !call->received().empty(); }));
  if (call->received().front().kind != PartKind::kWelcome) {
    return absl::UnimplementedError("unknown greeting");
  }
  call->received().pop_front();
  return MakeGrpcChannel(std::move(call));
}

absl::Status Refuse(GrpcCall& call, const absl::Status& reason, absl::Time deadline) {
  call.Refuse(reason);
  call.Write().IgnoreError();
  // Hanging up first could reset the connection before the leader has read the reason.
  AwaitSocket(call.connection().socket(), POLLRDHUP,
              std::min(deadline, absl::Now() + absl::Seconds(1)));
  return reason;
}

}  // namespace

void WarmUpTls() { SSL_CTX_free(SSL_CTX_new(TLS_method())); }

absl::StatusOr<std::unique_ptr<Channel>> ConnectToFollower(const Endpoint& follower,
                                                           const Credentials& credentials,
                                                           absl::Duration timeout) {
  const absl::StatusOr<std::vector<NetworkAddress>> addresses = Resolve(follower);
  if (!addresses.ok()) return ExplainConnectError(follower, addresses.status());

  const absl::Time deadline = absl::Now() + timeout;
  auto untried = static_cast<int64_t>(addresses->size());
  absl::Status failure;
  for (const NetworkAddress& address : *addresses) {
    const absl::Time now = absl::Now();
    auto channel = Call(follower, address, credentials, now + (deadline - now) / untried--);
    if (channel.ok()) return channel;
    // What a follower said matters more than that its other addresses are dead.
    if (failure.ok() || IsUnreachable(failure)) failure = channel.status();
  }
  return ExplainConnectError(follower, failure);
}

absl::StatusOr<std::unique_ptr<Channel>> AcceptLeader(UniqueFd connection,
                                                      const Credentials& credentials,
                                                      absl::Duration timeout,
                                                      const std::function<absl::Status()>& admit) {
  const absl::Time deadline = absl::Now() + timeout;
  MVX_RETURN_IF_ERROR(PrepareConnection(connection.get()));
  absl::StatusOr<TlsConnection> secured =
      TlsConnection::AsFollower(std::move(connection), credentials, deadline);
  if (absl::IsDeadlineExceeded(secured.status())) return secured.status();
  const auto distrust = [](const absl::Status& cause) {
    return absl::UnauthenticatedError(absl::StrCat(
        "the TLS handshake failed: the peer is no leader, or one end distrusts the other (",
        cause.message(), ")"));
  };
  if (!secured.ok()) return distrust(secured.status());

  auto call = std::make_unique<GrpcCall>(*std::move(secured), Role::kFollower);
  MVX_RETURN_IF_ERROR(Drive(*call, deadline, [&] { return !call->method().empty(); }));
  if (!HasRole(call->connection().PeerCertificate(), Role::kLeader)) {
    return Refuse(*call, absl::PermissionDeniedError("the certificate is not a leader's"),
                  deadline);
  }
  if (call->method() != kMethod) {
    return Refuse(*call, absl::UnimplementedError("the call is not mvx's"), deadline);
  }
  if (const absl::Status admitted = admit(); !admitted.ok()) {
    return Refuse(*call, absl::ResourceExhaustedError(admitted.message()), deadline);
  }
  call->Answer();
  call->Send(PartKind::kWelcome);
  if (!call->Write().ok()) return ConnectionLost();
  return MakeGrpcChannel(std::move(call));
}

}  // namespace mvx
