#include "proto/transport/grpc_channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/grpc_call.h"
#include "proto/transport/grpc_stream.h"
#include "proto/transport/pump.h"
#include "proto/transport/tcp.h"
#include "proto/transport/tls.h"

namespace mvx {

namespace {

// Declared in proto/follower.proto.
constexpr char kMethod[] = "/mvx.wire.Follower/Follow";

absl::Status TimedOut() { return absl::DeadlineExceededError("the handshake timed out"); }

// Moves the call's bytes until `done` holds.
absl::Status Drive(GrpcCall& call, absl::Time deadline, const std::function<bool()>& done) {
  for (const TlsConnection& connection = call.connection();;) {
    // What the peer said before it hung up explains more than a write that failed for it.
    absl::Status status = call.Read().status();
    const absl::StatusOr<bool> more = call.Write();
    status.Update(more.status());
    if (done()) return absl::OkStatus();
    if (!status.ok()) return status;
    if (*more && absl::Now() < deadline) continue;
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
                                              const Credentials& credentials, absl::Time deadline,
                                              const std::string& route) {
  MVX_ASSIGN_OR_RETURN(UniqueFd socket, Dial(address, deadline));
  MVX_ASSIGN_OR_RETURN(
      TlsConnection connection,
      TlsConnection::AsLeader(std::move(socket), credentials, follower.host, deadline, route));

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
                                                           absl::Duration timeout,
                                                           const std::string& route) {
  const absl::StatusOr<std::vector<NetworkAddress>> addresses = Resolve(follower);
  if (!addresses.ok()) return ExplainConnectError(follower, addresses.status());

  const absl::Time deadline = absl::Now() + timeout;
  auto untried = static_cast<int64_t>(addresses->size());
  absl::Status failure;
  for (const NetworkAddress& address : *addresses) {
    const absl::Time now = absl::Now();
    auto channel = Call(follower, address, credentials, now + (deadline - now) / untried--, route);
    if (channel.ok()) return channel;
    // What a follower said matters more than that its other addresses are dead.
    if (failure.ok() || IsUnreachable(failure)) failure = channel.status();
  }
  return ExplainConnectError(follower, failure);
}

absl::StatusOr<std::unique_ptr<Channel>> AcceptLeader(UniqueFd connection,
                                                      const Credentials& credentials,
                                                      absl::Duration timeout,
                                                      const std::function<absl::Status()>& admit,
                                                      const KeyLimits& key_limits) {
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
  secured->LimitKeys(key_limits);

  auto call = std::make_unique<GrpcCall>(*std::move(secured), Role::kFollower);
  MVX_RETURN_IF_ERROR(Drive(*call, deadline, [&] { return call->request().has_value(); }));
  if (!HasRole(call->connection().PeerCertificate(), Role::kLeader)) {
    return Refuse(*call, absl::PermissionDeniedError("the certificate is not a leader's"),
                  deadline);
  }
  const GrpcHeaders request = call->request().value_or(GrpcHeaders());
  if (!request.has_grpc_content()) {
    return Refuse(*call, absl::InvalidArgumentError("the request's content-type is not gRPC's"),
                  deadline);
  }
  if (request.path != kMethod) {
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
