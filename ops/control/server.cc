// `mvxctl serve-control`: the companion process that serves a leader's control API.

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/log.h"
#include "base/process/spawn.h"
#include "base/status.h"
#include "ops/commands.h"
#include "ops/control/gate.h"
#include "ops/control/library.h"
#include "ops/control/relay.h"
#include "proto/control.grpc.pb.h"
#include "proto/transport/socket_channel.h"

namespace mvx {
namespace {

// Each call takes a thread, so with the gate's limit this bounds the threads.
constexpr int kMaxCallsOnConnection = 4;
constexpr int kMaxRequestSize = 4096;
// An error travels in a header, whose size clients limit.
constexpr size_t kMaxErrorSize = 2000;
constexpr auto kWarningInterval = std::chrono::minutes(1);

grpc::Status ToGrpc(const absl::Status& status) {
  // Clients take UNAVAILABLE for a broken connection. All other codes mean the same in both.
  return {absl::IsUnavailable(status) ? grpc::ABORTED
                                      : static_cast<grpc::StatusCode>(status.raw_code()),
          Printable(std::string(status.message())).substr(0, kMaxErrorSize)};
}

class ControlService final : public control::Control::Service {
 public:
  ControlService(LeaderRelay& leader, ControlGate& gate) : leader_(leader), gate_(gate) {}

  grpc::Status GetStatus(grpc::ServerContext* /*context*/, const control::GetStatusRequest*,
                         control::RunStatus* status) override {
    const absl::StatusOr<relay::Reply> reply = leader_.Ask(relay::Request::STATUS);
    if (!reply.ok()) return ToGrpc(reply.status());
    *status->mutable_report() = reply->report();
    status->set_running(reply->running());
    return grpc::Status::OK;
  }

  grpc::Status AddFollower(grpc::ServerContext* context, const control::FollowerRequest* request,
                           grpc::ServerWriter<wire::FollowerReport>* progress) override {
    return Order(*context, relay::Request::ADD, *request, progress);
  }

  grpc::Status RemoveFollower(grpc::ServerContext* context, const control::FollowerRequest* request,
                              control::RemoveFollowerReply* /*reply*/) override {
    return Order(*context, relay::Request::REMOVE, *request, nullptr);
  }

 private:
  grpc::Status Order(const grpc::ServerContext& context, LeaderRelay::Kind kind,
                     const control::FollowerRequest& request,
                     grpc::ServerWriter<wire::FollowerReport>* progress) {
    gate_.CountOrders(context.peer(), 1);
    const absl::Status done =
        leader_.Order(kind, request.follower(), [&](const wire::FollowerReport* joiner) {
          if (joiner != nullptr && progress != nullptr) return progress->Write(*joiner);
          return !context.IsCancelled();
        });
    gate_.CountOrders(context.peer(), -1);
    return ToGrpc(done);
  }

  LeaderRelay& leader_;
  ControlGate& gate_;
};

std::unique_ptr<grpc::Server> StartServer(ControlService& service) {
  SilenceGrpcLibrary();
  grpc::ServerBuilder builder;
  builder.RegisterService(&service);
  builder.SetMaxReceiveMessageSize(kMaxRequestSize);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsOnConnection);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kControlPingMilliseconds / 2);
  return builder.BuildAndStart();
}

}  // namespace

absl::StatusOr<int> RunControlServer(const std::vector<std::string>& /*arguments*/) {
  MVX_ASSIGN_OR_RETURN(UniqueFd socket, TakeCompanionSocket());
  MVX_ASSIGN_OR_RETURN(std::unique_ptr<Channel> channel, MakeSocketChannel(std::move(socket)));
  // The program has the same user, and must not reach this process's memory through /proc.
  prctl(PR_SET_DUMPABLE, 0);
  // A service manager signals all processes of a service. This one ends with its leader.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGPIPE}) std::signal(signal, SIG_IGN);

  LeaderRelay leader(std::move(channel), [] { _exit(EXIT_SUCCESS); });
  ControlGate gate(UniqueFd(kCompanionExtra), getppid());
  ControlService service(leader, gate);
  const std::unique_ptr<grpc::Server> server = StartServer(service);
  if (server == nullptr) return absl::InternalError("the gRPC library cannot start a server");
  leader.Tell(relay::Request::READY);

  Clock::time_point next_warning;
  gate.Run({.admit =
                [&](UniqueFd connection) {
                  grpc::AddInsecureChannelFromFd(server.get(), connection.Release());
                },
            .on_intruder =
                [&] {
                  if (Clock::now() < next_warning) return;
                  next_warning = Clock::now() + kWarningInterval;
                  leader.Tell(relay::Request::WARN,
                              "refused a connection to the control socket from the program itself."
                              "\nUnless you had it run mvxctl, it may be compromised.");
                }});
}

}  // namespace mvx
