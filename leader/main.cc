#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/exit_status.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process/blocked_signals.h"
#include "base/process/startup.h"
#include "base/status.h"
#include "leader/control/port.h"
#include "leader/launch/caller.h"
#include "leader/launch/program.h"
#include "leader/leader.h"
#include "leader/link/connect.h"
#include "leader/link/recorder.h"
#include "leader/options.h"
#include "leader/report/report_file.h"
#include "leader/report/status.h"
#include "proto/pki/credentials.h"

namespace mvx {
namespace {

constexpr char kName[] = "mvx-leader";

Report FailToStart(const LeaderOptions& options, const absl::Status& cause,
                   int exit_status = kExitFailed) {
  Report report = FailureReport(std::string(cause.message()), exit_status);
  AddPlannedFollowers(options.connect, report);
  LogError(report.error());
  return report;
}

// Returns null if there is no --metrics-listen.
absl::StatusOr<std::unique_ptr<HttpServer>> StartStatusPort(const LeaderOptions& options,
                                                            std::shared_ptr<RunStats> stats) {
  if (!options.status.listen.has_value()) return nullptr;
  std::optional<absl::Time> expiry;
  if (!options.connect.followers.empty()) {
    const absl::StatusOr<std::string> folder = FindCredentials(options.connect.credentials);
    MVX_ASSIGN_OR_RETURN(const Credentials credentials,
                         folder.ok() ? LoadCredentials(*folder, Role::kLeader) : folder.status());
    expiry = credentials.expiry;
  }
  auto server =
      ServeStatus(*options.status.listen,
                  std::make_shared<LeaderStatus>(options.run.name, std::move(stats), expiry));
  if (!server.ok()) return server;
  LogInfo("serving metrics on " + (*server)->address().ToString());
  return server;
}

// Returns null if there is no --control.
absl::StatusOr<std::unique_ptr<ControlPort>> StartControlPort(LeaderOptions& options,
                                                              std::shared_ptr<RunStats> stats,
                                                              Report plan) {
  if (options.control.empty()) return nullptr;
  AddPlannedFollowers(options.connect, plan);
  plan.set_min_followers(options.run.link.min_followers);
  plan.set_quorum(options.run.link.quorum);
  const auto desk = std::make_shared<ControlDesk>(std::move(plan), std::move(stats));
  options.run.link.on_open_to_orders = [desk](OrderSlit slit) { desk->Open(std::move(slit)); };
  return ControlPort::Start(options.control, desk);
}

// `identity` says which run this is.
Report Lead(LeaderOptions& options, std::vector<std::string> command, const Report& identity) {
  absl::StatusOr<Program> program = FindProgram(std::move(command), std::getenv("PATH"));
  if (!program.ok()) {
    return FailToStart(options, program.status(),
                       absl::IsNotFound(program.status()) ? kExitNotFound : kExitNotExecutable);
  }
  options.run.path = std::move(program->path);
  options.run.arguments = std::move(program->arguments);

  const auto stats = std::make_shared<RunStats>();
  const auto status_port = StartStatusPort(options, stats);
  if (!status_port.ok()) return FailToStart(options, status_port.status());
  const auto control_port = StartControlPort(options, stats, identity);
  if (!control_port.ok()) return FailToStart(options, control_port.status());
  if (*status_port != nullptr || *control_port != nullptr) options.run.stats = stats.get();

  absl::StatusOr<std::vector<FollowerLink>> followers =
      ConnectFollowers(options.connect, options.run.link);
  if (!followers.ok()) return FailToStart(options, followers.status());
  options.run.link.locate = [&options](const std::string& follower) {
    return LocateFollower(options.connect, options.run.link, follower);
  };
  if (options.record.empty()) return RunLeader(options.run, *std::move(followers));

  const auto recorder = Recorder::Create(options.record, options.record_limit);
  if (!recorder.ok()) return FailToStart(options, recorder.status());
  options.run.link.recorder = recorder->get();
  Report report = RunLeader(options.run, *std::move(followers));
  (*recorder)->End(report);
  return report;
}

int Main(const std::vector<std::string>& arguments) {
  RememberCallerSignals();
  LeaderOptions options;
  options.run.inherited_descriptors = ClaimInheritedDescriptors();

  const absl::StatusOr<CommandLine> line = ParseLeaderOptions(arguments, options);
  InitLog(kName, options.verbose, options.status.log_format);
  NameRunInLog(options.run.name, options.is_named);
  if (line.ok() && line->answer.has_value()) {
    return WriteAll(STDOUT_FILENO, *line->answer).ok() ? EXIT_SUCCESS : kExitFailed;
  }

  absl::Status ready = line.status();
  ready.Update(ReturnToCallersFolder());
  std::optional<ReportFile> report_file;
  if (!options.report.empty()) {
    absl::StatusOr<ReportFile> created = ReportFile::Create(options.report);
    ready.Update(created.status());
    if (created.ok()) report_file = *std::move(created);
  }

  const Report identity =
      IdentifyRun(options.run.name, line.ok() ? line->operands : std::vector<std::string>());
  Report report =
      ready.ok() ? Lead(options, line->operands, identity) : FailToStart(options, ready);
  report.MergeFrom(identity);
  report.set_ended_unix_ns(absl::ToUnixNanos(absl::Now()));
  // The outcome is settled, so no late signal may cut the report short or change the status.
  const BlockedSignals blocked;
  if (report_file.has_value()) {
    if (const absl::Status written = report_file->Write(report); !written.ok()) {
      LogError(std::string(written.message()));
      if (report.exit_status() == EXIT_SUCCESS) _exit(kExitFailed);
    }
  }
  _exit(report.exit_status());
}

}  // namespace
}  // namespace mvx

int main(int argc, char** argv) { return mvx::Main({argv + 1, argv + argc}); }
