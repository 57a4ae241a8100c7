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
#include "base/log_writer.h"
#include "base/process/blocked_signals.h"
#include "base/process/startup.h"
#include "base/status.h"
#include "leader/control/port.h"
#include "leader/destinations.h"
#include "leader/evidence/folder.h"
#include "leader/generations.h"
#include "leader/launch/caller.h"
#include "leader/launch/program.h"
#include "leader/link/connect.h"
#include "leader/options.h"
#include "leader/report/report_file.h"
#include "leader/report/status.h"
#include "leader/service/notices.h"
#include "proto/pki/credentials.h"

namespace mvx {
namespace {

constexpr char kName[] = "mvx-leader";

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

Report Lead(LeaderOptions& options, std::vector<std::string> command,
            const std::shared_ptr<RunStats>& stats, const std::optional<ReportFile>& report_file) {
  absl::StatusOr<Program> program = FindProgram(std::move(command), std::getenv("PATH"));
  if (!program.ok()) {
    return FailToStart(options, program.status(),
                       absl::IsNotFound(program.status()) ? kExitNotFound : kExitNotExecutable);
  }
  options.run.path = std::move(program->path);
  options.run.arguments = std::move(program->arguments);

  absl::StatusOr<EvidenceFolder> evidence;
  if (!options.evidence.empty()) {
    evidence = EvidenceFolder::Open(options.evidence);
    if (!evidence.ok()) return FailToStart(options, evidence.status());
    options.run.evidence = &*evidence;
  }
  const auto status_port = StartStatusPort(options, stats);
  if (!status_port.ok()) return FailToStart(options, status_port.status());
  const auto control_port = StartControlPort(options, stats, options.run.identity);
  if (!control_port.ok()) return FailToStart(options, control_port.status());
  if (*status_port != nullptr || *control_port != nullptr) options.run.stats = stats.get();

  return RunGenerations(options, [&](Report report) {
    stats->Update([&](Report& run) { *run.mutable_divergence() = report.divergence(); });
    report.MergeFrom(options.run.identity);
    report.set_restarts(report.restarts() + 1);
    // The final report says so if that fails too.
    if (report_file) report_file->WriteInterim(std::move(report)).IgnoreError();
  });
}

int Main(const std::vector<std::string>& arguments) {
  RememberCaller();
  LeaderOptions options;
  options.run.inherited_descriptors = ClaimInheritedDescriptors();

  const absl::StatusOr<CommandLine> line = ParseLeaderOptions(arguments, options);
  InitLog(kName, options.verbose, options.status.log_format);
  NameRunInLog(options.run.name, options.is_named);
  if (line.ok() && line->answer.has_value()) {
    return WriteAll(STDOUT_FILENO, *line->answer).ok() ? EXIT_SUCCESS : kExitFailed;
  }

  absl::Status ready = ReturnToCallersFolder();
  ready.Update(CheckDestinations(options));
  ready.Update(line.status());
  std::optional<ReportFile> report_file;
  if (!options.report.empty()) {
    absl::StatusOr<ReportFile> created = ReportFile::Create(options.report);
    if (!created.ok() && !ready.ok()) LogError(std::string(created.status().message()));
    ready.Update(created.status());
    if (created.ok()) report_file = *std::move(created);
  }

  const auto stats = std::make_shared<RunStats>();
  const auto started =
      ServiceNotices::Start(options.ready, [stats] { return StatusLine(stats->Read()); });
  ready.Update(started.status());
  const std::shared_ptr<ServiceNotices> notices = started.value_or(nullptr);
  if (notices != nullptr) {
    options.run.features.push_back(notices);
    options.run.stats = stats.get();
  }

  options.run.identity =
      IdentifyRun(options.run.name, line.ok() ? line->operands : std::vector<std::string>());
  Report report =
      ready.ok() ? Lead(options, line->operands, stats, report_file) : FailToStart(options, ready);
  report.MergeFrom(options.run.identity);
  report.set_ended_unix_ns(absl::ToUnixNanos(absl::Now()));
  // The outcome is settled, so no late signal may cut the report short or change the status.
  const BlockedSignals blocked;
  if (notices != nullptr) notices->Conclude(report);
  if (report_file.has_value()) {
    if (const absl::Status written = report_file->Write(report); !written.ok()) {
      LogError(std::string(written.message()));
      if (report.exit_status() == EXIT_SUCCESS) FlushLogAndExit(kExitFailed);
    }
  }
  FlushLogAndExit(report.exit_status());
}

}  // namespace
}  // namespace mvx

int main(int argc, char** argv) { return mvx::Main({argv + 1, argv + argc}); }
