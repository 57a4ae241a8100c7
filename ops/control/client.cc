// `mvxctl status` and `mvxctl follower`: the control API's client.

#include <grpcpp/create_channel_posix.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/flags/flag_set.h"
#include "base/flags/values.h"
#include "base/log.h"
#include "base/status.h"
#include "leader/control/socket.h"
#include "leader/report/report.h"
#include "ops/commands.h"
#include "ops/control/library.h"
#include "ops/control/text.h"
#include "proto/control.grpc.pb.h"

namespace mvx {
namespace {

constexpr char kStatusUsage[] =
    "--control SOCKET [--json]\n\n"
    "Shows the run that `mvx-leader --control SOCKET` leads, and the state of each follower.";

constexpr char kFollowerUsage[] =
    "add|remove --control SOCKET HOST[:PORT]\n\n"
    "Changes the followers of the run that `mvx-leader --control SOCKET` leads, while the program\n"
    "runs on. `add` shows its progress, and returns when that follower is checking. `remove` lets\n"
    "a follower go, unless fewer than the leader's --min-followers would remain.";

// Longer than the server waits for the leader, since the server's message says more.
constexpr auto kPatienceWithServer = std::chrono::seconds(15);
// Before Linux 6.5 the server turns the first connection of a new process away (see peer.h).
constexpr int kConnectAttempts = 5;
constexpr absl::Duration kPauseBetweenAttempts = absl::Milliseconds(30);

// A leader that has answered.
struct ControlSession {
  std::unique_ptr<control::Control::Stub> stub;
  control::RunStatus status;
};

absl::Status Unreachable(const std::string& socket, const absl::Status& cause) {
  const char* remedy = "Start mvx-leader with that --control, or name the socket of one that runs.";
  if (absl::IsPermissionDenied(cause))
    remedy = "Run mvxctl as root or as the leader's user, and from outside the protected program.";
  if (absl::IsDeadlineExceeded(cause))
    remedy = "If the leader's processes are stopped or frozen, continue them.";
  return absl::UnavailableError(absl::StrCat("cannot reach a leader at ", Escape(socket), ": ",
                                             cause.message(), ".\n", remedy));
}

absl::Status Refusal(const grpc::Status& status) {
  return absl::AbortedError(Printable(status.error_message()));
}

std::unique_ptr<control::Control::Stub> MakeStub(UniqueFd connection) {
  grpc::ChannelArguments arguments;
  // The report holds the program's command line.
  arguments.SetMaxReceiveMessageSize(64 << 20);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kControlPingMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 3 * kControlPingMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return control::Control::NewStub(
      grpc::CreateCustomInsecureChannelFromFd("mvx-leader", connection.Release(), arguments));
}

// Every command begins by asking for the status. Unlike an order, that is safe to repeat.
absl::StatusOr<ControlSession> OpenSession(const std::string& socket) {
  SilenceGrpcLibrary();
  for (int attempt = 0; attempt < kConnectAttempts; ++attempt) {
    absl::StatusOr<UniqueFd> connection = ConnectToControlSocket(socket);
    if (!connection.ok()) return Unreachable(socket, connection.status());
    ControlSession session = {MakeStub(*std::move(connection)), {}};
    grpc::ClientContext context;
    const auto deadline = std::chrono::system_clock::now() + kPatienceWithServer;
    context.set_deadline(deadline);
    const grpc::Status answer = session.stub->GetStatus(&context, {}, &session.status);
    if (answer.ok()) return session;
    if (answer.error_code() == grpc::DEADLINE_EXCEEDED)
      return Unreachable(socket, absl::DeadlineExceededError("it does not answer"));
    if (answer.error_code() != grpc::UNAVAILABLE) return Refusal(answer);
    absl::SleepFor(kPauseBetweenAttempts);
  }
  return Unreachable(socket, absl::PermissionDeniedError("it closed the connection unanswered"));
}

absl::StatusOr<int> PrintResult(const std::string& text) {
  if (const absl::Status written = WriteAll(STDOUT_FILENO, text); !written.ok())
    return absl::DataLossError(absl::StrCat("cannot write the output: ", written.message()));
  return EXIT_SUCCESS;
}

grpc::Status AddFollower(control::Control::Stub& stub, const control::FollowerRequest& request) {
  grpc::ClientContext context;
  const auto progress = stub.AddFollower(&context, request);
  std::string shown;
  for (FollowerReport joiner; progress->Read(&joiner);) {
    const std::string line = Escape(joiner.address()) + ": " + JoinProgressText(joiner);
    if (std::exchange(shown, line) != line) LogNotice(line);
  }
  return progress->Finish();
}

grpc::Status RemoveFollower(control::Control::Stub& stub, const control::FollowerRequest& request) {
  grpc::ClientContext context;
  control::RemoveFollowerReply reply;
  return stub.RemoveFollower(&context, request, &reply);
}

// Parses a command line that has to name the socket.
absl::StatusOr<CommandLine> ParseWithSocket(FlagSet& flags, std::string& socket,
                                            const std::vector<std::string>& arguments) {
  flags.Add("--control", "SOCKET", "The socket that the leader was given", &socket, ParsePath);
  absl::StatusOr<CommandLine> line = flags.Parse(arguments, FlagSet::Placement::kAnywhere);
  if (line.ok() && !line->answer && socket.empty())
    return flags.Mistake("name the leader's socket with --control");
  return line;
}

}  // namespace

absl::StatusOr<int> RunStatusCommand(const std::vector<std::string>& arguments) {
  std::string socket;
  bool json = false;
  FlagSet flags("mvxctl status", kStatusUsage);
  flags.AddSwitch("--json", "Prints the fields of the report, as they stand", &json);
  const absl::StatusOr<CommandLine> line = ParseWithSocket(flags, socket, arguments);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  if (!line->operands.empty()) return flags.Mistake("unexpected " + Escape(line->operands.front()));

  MVX_ASSIGN_OR_RETURN(const ControlSession session, OpenSession(socket));
  const std::string phase = session.status.running() ? "running" : "starting";
  return PrintResult((json ? ToLiveJson : StatusText)(session.status.report(), phase));
}

absl::StatusOr<int> RunFollowerCommand(const std::vector<std::string>& arguments) {
  std::string socket;
  FlagSet flags("mvxctl follower", kFollowerUsage);
  const absl::StatusOr<CommandLine> line = ParseWithSocket(flags, socket, arguments);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  const std::vector<std::string>& words = line->operands;
  if (words.size() != 2 || (words[0] != "add" && words[0] != "remove"))
    return flags.Mistake("say add or remove, and name one follower");
  const bool adds = words[0] == "add";

  MVX_ASSIGN_OR_RETURN(const ControlSession session, OpenSession(socket));
  control::FollowerRequest request;
  request.set_follower(words[1]);
  const grpc::Status done = (adds ? AddFollower : RemoveFollower)(*session.stub, request);
  if (done.error_code() == grpc::UNAVAILABLE) {
    return absl::UnavailableError(
        absl::StrCat("lost the leader at ", Escape(socket), " before it had carried the order out.",
                     "\nIf the run has not ended, `mvxctl status` shows what became of it."));
  }
  if (!done.ok()) return Refusal(done);
  return PrintResult(Escape(words[1]) + (adds ? " is checking.\n" : " has left the run.\n"));
}

}  // namespace mvx
