#include "proto/grpc_channel.h"

#include <fcntl.h>
#include <grpc/support/log.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <future>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/process/blocked_signals.h"
#include "proto/connect_error.h"
#include "proto/grpc_stream.h"
#include "proto/tcp.h"

namespace mvx {
namespace {

constexpr char kMethod[] = "/mvx.wire.Follower/Follow";

constexpr absl::Duration kHangUpCheckInterval = absl::Milliseconds(50);
constexpr absl::Duration kLivenessCheckInterval = absl::Seconds(10);

// Both ends' settings.
constexpr std::pair<const char*, int> kSettings[] = {
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxPartSize},
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
    // Compression off: a small message could otherwise unpack to any size.
    {GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE},
    // A stopped process answers no HTTP/2 ping. Its kernel still answers TCP's.
    {GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX},
    // The pings that size the flow-control window are no abuse.
    {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
};

// Runs one operation to its end, which cancelling the call brings about at the deadline.
bool Await(GrpcCall& call, absl::Time deadline, const std::function<void(void* tag)>& start) {
  const auto promise = std::make_shared<std::promise<bool>>();
  std::future<bool> result = promise->get_future();
  start(OnCompletion([promise](bool ok) { promise->set_value(ok); }));
  if (result.wait_until(absl::ToChronoTime(deadline)) == std::future_status::timeout) call.Cancel();
  return result.get();
}

class LeaderCall final : public GrpcCall {
 public:
  LeaderCall(const std::string& name, const NetworkAddress& address,
             const Credentials& credentials) {
    grpc::ChannelArguments arguments;
    for (const auto& [key, value] : kSettings) arguments.SetInt(key, value);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX);
    // The name that the follower's certificate must bear.
    arguments.SetSslTargetNameOverride(name);
    const Endpoint target = address.ToEndpoint();
    const bool ipv6 = target.host.find(':') != std::string::npos;
    channel_ = grpc::CreateCustomChannel(
        (ipv6 ? "ipv6:" : "ipv4:") + target.ToString(),
        grpc::SslCredentials({credentials.authority, credentials.key, credentials.certificate}),
        arguments);
    stream_ = grpc::GenericStub(channel_).PrepareCall(&context_, kMethod, &Completions());
  }

  absl::Status Establish(absl::Time deadline) {
    grpc::ByteBuffer first;
    if (Await(*this, deadline, [&](void* tag) { stream_->StartCall(tag); }) &&
        Await(*this, deadline, [&](void* tag) { Read(&first, tag); })) {
      if (IsControlPart(first, PartKind::kWelcome)) return absl::OkStatus();
      Cancel();
      return absl::UnimplementedError("unknown greeting");
    }
    grpc::Status status;
    Await(*this, deadline, [&](void* tag) { stream_->Finish(&status, tag); });
    if (status.ok()) return absl::UnimplementedError("no greeting");
    if (absl::Now() >= deadline) return absl::DeadlineExceededError("");
    // The two libraries number their codes alike.
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }

  void Read(grpc::ByteBuffer* part, void* tag) override { stream_->Read(part, tag); }
  void Write(const grpc::ByteBuffer& part, void* tag) override { stream_->Write(part, tag); }
  void Cancel() override { context_.TryCancel(); }

 private:
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

// Ends the connection, and with it the call, should the leader's host vanish.
void WatchLiveness(const std::weak_ptr<UniqueFd>& watched) {
  const std::shared_ptr<UniqueFd> socket = watched.lock();
  if (socket == nullptr) return;
  if (HasStoppedAcknowledging(socket->get())) {
    shutdown(socket->get(), SHUT_RDWR);
  } else {
    Post([watched] { WatchLiveness(watched); }, kLivenessCheckInterval);
  }
}

// A gRPC server that has one connection and takes one call.
class FollowerCall final : public GrpcCall {
 public:
  explicit FollowerCall(UniqueFd socket) : socket_(std::make_shared<UniqueFd>(std::move(socket))) {}
  FollowerCall(const FollowerCall&) = delete;
  FollowerCall& operator=(const FollowerCall&) = delete;

  ~FollowerCall() override {
    shutdown(socket_->get(), SHUT_RDWR);
    if (server_ == nullptr) return;
    // The server waits for its calls to be released, but a request that is still open uses this
    // one.
    if (arrived_) call_.reset();
    server_->Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
    arrivals_->Shutdown();
    void* tag = nullptr;
    for (bool ok = false; arrivals_->Next(&tag, &ok);) {
    }
  }

  absl::Status Authenticate(const Credentials& credentials, absl::Time deadline) {
    absl::Status status = Serve(credentials);
    if (status.ok()) status = AwaitArrival(deadline);
    if (!status.ok()) return status;
    const std::vector<grpc::string_ref> certificates =
        call_->context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
    if (certificates.empty() ||
        !HasRole({certificates[0].data(), certificates[0].size()}, Role::kLeader)) {
      return Refuse(absl::PermissionDeniedError("the certificate is not a leader's"), deadline);
    }
    if (call_->context.method() != kMethod) {
      return Refuse(absl::UnimplementedError("the call is not mvx's"), deadline);
    }
    return absl::OkStatus();
  }

  absl::Status Refuse(const absl::Status& reason, absl::Time deadline) {
    const grpc::Status status(static_cast<grpc::StatusCode>(reason.code()),
                              std::string(reason.message()));
    Await(*this, deadline, [&](void* tag) { call_->stream.Finish(status, tag); });
    // Hanging up first could reset the connection before the leader has read the reason.
    HangsUpWithin(std::min(deadline - absl::Now(), absl::Seconds(1)));
    return reason;
  }

  absl::Status Welcome(absl::Time deadline) {
    if (!Await(*this, deadline, [&](void* tag) { Write(ControlPart(PartKind::kWelcome), tag); })) {
      return absl::UnavailableError("the connection was lost");
    }
    WatchLiveness(socket_);
    return absl::OkStatus();
  }

  void Read(grpc::ByteBuffer* part, void* tag) override { call_->stream.Read(part, tag); }
  void Write(const grpc::ByteBuffer& part, void* tag) override { call_->stream.Write(part, tag); }
  void Cancel() override { shutdown(socket_->get(), SHUT_RDWR); }

 private:
  struct Call {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream{&context};
  };

  absl::Status Serve(const Credentials& credentials) {
    if (absl::Status status = PrepareConnection(socket_->get()); !status.ok()) return status;
    UniqueFd copy(fcntl(socket_->get(), F_DUPFD_CLOEXEC, 0));
    if (!copy.valid()) return ErrnoError("cannot duplicate the connection");

    grpc::SslServerCredentialsOptions tls(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    tls.pem_root_certs = credentials.authority;
    tls.pem_key_cert_pairs.push_back({credentials.key, credentials.certificate});
    grpc::ServerBuilder builder;
    for (const auto& [key, value] : kSettings) builder.AddChannelArgument(key, value);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1);
    builder.RegisterAsyncGenericService(&service_);
    arrivals_ = builder.AddCompletionQueue();
    const auto acceptor = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        grpc::SslServerCredentials(tls));
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("gRPC does not accept the credentials");

    service_.RequestCall(&call_->context, &call_->stream, &Completions(), arrivals_.get(), this);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = copy.Release();
    acceptor->HandleNewConnection(&connection);
    return absl::OkStatus();
  }

  // gRPC does not tell of a failed handshake, but it does shut the socket down.
  absl::Status AwaitArrival(absl::Time deadline) {
    void* tag = nullptr;
    while (arrivals_->AsyncNext(&tag, &arrived_,
                                absl::ToChronoTime(absl::Now() + kHangUpCheckInterval)) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (HangsUpWithin(absl::ZeroDuration())) break;
      if (absl::Now() > deadline) return absl::DeadlineExceededError("the handshake timed out");
    }
    if (arrived_) return absl::OkStatus();
    return absl::UnauthenticatedError(
        "the TLS handshake failed: the peer is no leader, or one end distrusts the other");
  }

  bool HangsUpWithin(absl::Duration time) const {
    pollfd watched = {socket_->get(), POLLRDHUP, 0};
    return poll(&watched, 1, static_cast<int>(std::max<int64_t>(ToInt64Milliseconds(time), 0))) > 0;
  }

  const std::shared_ptr<UniqueFd> socket_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> arrivals_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Call> call_ = std::make_unique<Call>();
  bool arrived_ = false;
};

}  // namespace

void InitGrpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    const BlockedSignals blocked;
    // gRPC takes these settings only from the environment, which is the program's and must neither
    // be changed nor configure mvx. Fork handlers would stall a monitor's fork.
    static const char* settings[] = {"GRPC_ENABLE_FORK_SUPPORT=0", "GRPC_POLL_STRATEGY=epoll1",
                                     "GRPC_DNS_RESOLVER=native", nullptr};
    char** const callers = std::exchange(environ, const_cast<char**>(settings));
    gpr_set_log_function([](gpr_log_func_args*) {});
    grpc_init();
    environ = callers;
    Completions();
  });
}

absl::StatusOr<std::unique_ptr<Channel>> ConnectToFollower(const Endpoint& follower,
                                                           const Credentials& credentials,
                                                           absl::Duration timeout) {
  InitGrpc();
  const BlockedSignals blocked;
  const absl::StatusOr<std::vector<NetworkAddress>> addresses = Resolve(follower);
  if (!addresses.ok()) return ExplainConnectError(follower, addresses.status());

  const absl::Time deadline = absl::Now() + timeout;
  auto untried = static_cast<int64_t>(addresses->size());
  absl::Status failure;
  for (const NetworkAddress& address : *addresses) {
    auto call = std::make_unique<LeaderCall>(follower.host, address, credentials);
    const absl::Time now = absl::Now();
    const absl::Status status = call->Establish(now + (deadline - now) / untried--);
    if (status.ok()) return MakeGrpcChannel(std::move(call));
    // What a follower said matters more than that its other addresses are dead.
    if (failure.ok() || IsUnreachable(failure)) failure = status;
  }
  return ExplainConnectError(follower, failure);
}

absl::StatusOr<std::unique_ptr<Channel>> AcceptLeader(UniqueFd connection,
                                                      const Credentials& credentials,
                                                      absl::Duration timeout,
                                                      const std::function<absl::Status()>& admit) {
  InitGrpc();
  const BlockedSignals blocked;
  const absl::Time deadline = absl::Now() + timeout;
  auto call = std::make_unique<FollowerCall>(std::move(connection));
  if (absl::Status status = call->Authenticate(credentials, deadline); !status.ok()) return status;
  if (absl::Status status = admit(); !status.ok()) {
    return call->Refuse(absl::ResourceExhaustedError(status.message()), deadline);
  }
  if (absl::Status status = call->Welcome(deadline); !status.ok()) return status;
  return MakeGrpcChannel(std::move(call));
}

}  // namespace mvx
