#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/exit_status.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process/blocked_signals.h"
#include "base/process/startup.h"
#include "leader/connect.h"
#include "leader/options.h"
#include "leader/program.h"
#include "leader/report_file.h"
#include "leader/run.h"

namespace mvx {
namespace {

constexpr char kName[] = "mvx-leader";

Report FailToStart(const LeaderOptions& options, const absl::Status& cause,
                   int exit_status = kExitFailed) {
  Report report;
  report.exit_status = exit_status;
  report.error = std::string(cause.message());
  report.followers = PlannedFollowers(options);
  LogError(report.error);
  return report;
}

Report Lead(LeaderOptions& options, std::vector<std::string> command) {
  absl::StatusOr<Program> program = FindProgram(std::move(command), std::getenv("PATH"));
  if (!program.ok()) {
    return FailToStart(options, program.status(),
                       absl::IsNotFound(program.status()) ? kExitNotFound : kExitNotExecutable);
  }
  options.run.path = std::move(program->path);
  options.run.arguments = std::move(program->arguments);

  absl::StatusOr<std::vector<FollowerLink>> followers = ConnectFollowers(options);
  if (!followers.ok()) return FailToStart(options, followers.status());
  return RunLeader(options.run, *std::move(followers));
}

int Main(const std::vector<std::string>& arguments) {
  RememberCallerSignals();
  LeaderOptions options;
  options.run.inherited_descriptors = ClaimInheritedDescriptors();

  const absl::StatusOr<CommandLine> line = ParseLeaderOptions(arguments, options);
  InitLog(kName, options.verbose);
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

  const Report report = ready.ok() ? Lead(options, line->operands) : FailToStart(options, ready);
  // The outcome is settled, so no late signal may cut the report short or change the status.
  const BlockedSignals blocked;
  if (report_file.has_value()) {
    if (const absl::Status written = report_file->Write(report); !written.ok()) {
      LogError(std::string(written.message()));
      if (report.exit_status == EXIT_SUCCESS) _exit(kExitFailed);
    }
  }
  _exit(report.exit_status);
}

}  // namespace
}  // namespace mvx

int main(int argc, char** argv) { return mvx::Main({argv + 1, argv + argc}); }
