#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/exit_status.h"
#include "base/files.h"
#include "base/log.h"
#include "base/log_writer.h"
#include "base/process/detached.h"
#include "base/process/spawn.h"
#include "base/process/startup.h"
#include "base/random.h"
#include "base/status.h"
#include "follower/daemon/admission.h"
#include "follower/daemon/daemon.h"
#include "follower/daemon/status.h"
#include "follower/follower.h"
#include "follower/memory/file_cache.h"
#include "follower/options.h"
#include "proto/pki/credentials.h"
#include "proto/transport/rdma/negotiate.h"
#include "proto/transport/route.h"
#include "proto/transport/socket_channel.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

constexpr char kName[] = "mvx-follower";

int Fail(const absl::Status& cause) {
  LogError(std::string(cause.message()));
  return kExitFailed;
}

int ExitStatus(const FollowOutcome& outcome) {
  if (outcome.divergence.has_value()) return kExitDiverged;
  return outcome.status.ok() ? EXIT_SUCCESS : kExitFailed;
}

// Leaves out the calls' text: that is the program's data, and logs are widely read.
std::string Summary(const FollowOutcome& outcome) {
  if (const auto& divergence = outcome.divergence; divergence.has_value()) {
    const std::string& call = divergence->syscall();
    return Printable(
        absl::StrCat("diverged", call.empty() ? "" : " at ", call, " (", divergence->kind(), ")"));
  }
  if (!outcome.dismissal.empty()) return "ended here: " + Escape(outcome.dismissal);
  if (outcome.status.ok()) return "ended";
  return Printable(absl::StrCat("failed: ", outcome.status.message()));
}

int FollowParent() {
  absl::StatusOr<UniqueFd> socket = TakeCompanionSocket();
  if (!socket.ok()) return Fail(socket.status());
  absl::StatusOr<std::unique_ptr<Channel>> leader = MakeSocketChannel(*std::move(socket));
  if (!leader.ok()) return Fail(leader.status());
  FileCache cache = FileCache::InMemory();
  const FollowOutcome outcome = FollowRun(*std::move(leader), cache);
  // The leader tells the operator, on the same standard error.
  LogInfo("run " + Summary(outcome));
  return ExitStatus(outcome);
}

// Lets the run's leader come back, and the daemon ask the run to leave.
RunHost MakeHost(const FollowerOptions& options, int daemon) {
  std::array<uint64_t, 4> token = {};
  std::ranges::generate(token, RandomWord);
  const auto listen = [options, daemon](const RunHost::Listener& listener) {
    const auto on_leader = [options, listener](std::unique_ptr<Channel> connection) {
      // That waits for the peer's first message, for as long as the connection lasts.
      auto channel = AnswerTransport(std::move(connection), options.transport);
      if (channel.ok()) listener.on_connection(*std::move(channel));
    };
    const absl::Status started = StartDetached(
        [=] { AttendToDaemon(daemon, options.credentials, on_leader, listener.on_drain); });
    if (!started.ok())
      LogWarning(absl::StrCat("this run cannot survive a cut connection: ", started.message()));
  };
  return {std::string(reinterpret_cast<const char*>(token.data()), sizeof token), listen};
}

int FollowConnection(const FollowerOptions& options) {
  // The kernel names a process after the path that started it, which was /proc/self/exe.
  prctl(PR_SET_NAME, kName);
  absl::StatusOr<UniqueFd> control = TakeCompanionSocket();
  if (!control.ok()) return Fail(control.status());
  // A thread reads from it until the process ends.
  const int daemon = fcntl(control->get(), F_DUPFD_CLOEXEC, 0);
  absl::StatusOr<AdmittedLeader> leader = AwaitLeader(*std::move(control), options.credentials);
  if (!leader.ok()) return Fail(leader.status());

  const std::string run = absl::StrCat("run ", getpid(), " of leader ", leader->address, " ");
  FileCache cache(options.cache, options.cache_size);
  auto channel = AnswerTransport(std::move(leader->channel), options.transport);
  RunHost host = MakeHost(options, daemon);
  RunNews news;
  news.route = RouteOf(host.token);
  news.leader = leader->address;
  if (channel.ok()) news.transport = (*channel)->transport();
  SendRunNews(daemon, news);
  bool has_started = false;
  host.on_greeting = [&](const std::string& name) {
    if (std::exchange(has_started, true)) return;
    LogNotice(absl::StrCat(run, "started", name.empty() ? "" : ": ", name),
              {{"event", "run_started"}, {"leader", news.leader}});
    news.name = name;
    SendRunNews(daemon, news);
  };
  host.on_divergence = [&](const wire::Divergence& divergence) {
    news.divergence_kind = divergence.kind();
    news.divergence_call = divergence.syscall();
    SendRunNews(daemon, news);
    LogError(run + Summary({absl::OkStatus(), divergence}), {{"event", "divergence"},
                                                             {"leader", news.leader},
                                                             {"kind", news.divergence_kind},
                                                             {"syscall", news.divergence_call}});
  };
  host.on_cut = [&](bool is_cut) {
    news.is_cut = is_cut;
    SendRunNews(daemon, news);
    LogNotice(run + (is_cut ? "was cut off, and waits for its leader" : "has resumed"),
              {{"event", is_cut ? "run_cut" : "run_resumed"}, {"leader", news.leader}});
  };
  const FollowOutcome outcome = channel.ok() ? FollowRun(*std::move(channel), cache, host)
                                             : FollowOutcome{channel.status(), {}};
  host.on_greeting("");  // In case no greeting came.
  if (outcome.divergence.has_value()) return ExitStatus(outcome);
  if (outcome.status.ok()) {
    LogNotice(run + Summary(outcome), {{"event", "run_ended"}, {"leader", news.leader}});
  } else {
    LogWarning(run + Summary(outcome), {{"event", "run_failed"}, {"leader", news.leader}});
  }
  return ExitStatus(outcome);
}

absl::Status Serve(FollowerOptions options) {
  MVX_RETURN_IF_ERROR(ReturnToCallersFolder());
  MVX_RETURN_IF_ERROR(CheckTransportOptions(options.transport));
  MVX_ASSIGN_OR_RETURN(options.credentials, FindCredentials(options.credentials));
  MVX_ASSIGN_OR_RETURN(const Credentials credentials,
                       LoadCredentials(options.credentials, Role::kFollower));
  if (!FileCache(options.cache, options.cache_size).persistent()) {
    LogWarning(absl::StrCat("cannot use the cache \"", options.cache,
                            "\", so each run keeps its files in memory.\n"
                            "Give --cache a writable folder that is not mounted noexec."));
  }

  std::shared_ptr<DaemonStatus> observer;
  std::unique_ptr<HttpServer> status_port;
  if (options.status.listen.has_value()) {
    observer =
        std::make_shared<DaemonStatus>(options.credentials, credentials.expiry, options.max_runs);
    MVX_ASSIGN_OR_RETURN(status_port, ServeStatus(*options.status.listen, observer));
    LogNotice("serving metrics on " + status_port->address().ToString());
  }

  absl::StatusOr<std::vector<UniqueFd>> listeners = Listen(options.listen);
  if (!listeners.ok()) {
    return absl::UnavailableError(absl::StrCat(
        listeners.status().message(), ".\nGive --listen an address of this host and a free port."));
  }
  for (const UniqueFd& listener : *listeners) {
    LogNotice("listening on " + LocalEndpoint(listener.get()).ToString());
  }
  // /proc/self/exe is this very build, even after an upgrade has replaced the file.
  DaemonSettings settings = {"/proc/self/exe", RunProcessArguments(options), options.max_runs,
                             observer.get()};
  settings.run_arguments.insert(settings.run_arguments.begin(), kName);
  return RunDaemon(*std::move(listeners), settings);
}

int Main(const std::vector<std::string>& arguments) {
  ClaimInheritedDescriptors();
  // A log whose reader has gone must not end a run. Unlike SIG_IGN, a handler does not outlast
  // exec.
  std::signal(SIGPIPE, [](int) {});
  // Nor must a signal that is meant to make the daemon read its files again.
  std::signal(SIGHUP, [](int) {});

  FollowerOptions options;
  const absl::StatusOr<CommandLine> line = ParseFollowerOptions(arguments, options);
  InitLog(kName, options.verbose, options.status.log_format);
  if (!line.ok()) return Fail(line.status());
  if (line->answer.has_value()) {
    return WriteAll(STDOUT_FILENO, *line->answer).ok() ? EXIT_SUCCESS : kExitFailed;
  }
  if (options.role == FollowerRole::kEmbedded) return FollowParent();
  if (options.role == FollowerRole::kRun) return FollowConnection(options);
  const absl::Status served = Serve(std::move(options));
  return served.ok() ? EXIT_SUCCESS : Fail(served);
}

}  // namespace
}  // namespace mvx

// Other threads may still be running, so static destructors must not.
int main(int argc, char** argv) { mvx::FlushLogAndExit(mvx::Main({argv + 1, argv + argc})); }
