#include "leader/generations.h"

#include <algorithm>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "leader/launch/signal_forwarder.h"
#include "leader/leader.h"
#include "leader/link/recorder.h"
#include "leader/restart/kept_sockets.h"
#include "leader/restart/limit.h"

namespace mvx {

namespace {

// A daemon that takes few runs may need a moment to be done with the last one.
constexpr auto kLongestRetryPause = std::chrono::milliseconds(2000);
constexpr auto kFirstRetryPause = std::chrono::milliseconds(100);

Report RunFirst(LeaderOptions& options) {
  absl::StatusOr<std::vector<FollowerLink>> followers =
      ConnectFollowers(options.connect, options.run.link);
  if (!followers.ok()) return FailToStart(options, followers.status());
  if (options.record.empty()) return RunLeader(options.run, *std::move(followers));

  const auto recorder = Recorder::Create(options.record, options.record_limit);
  if (!recorder.ok()) return FailToStart(options, recorder.status());
  options.run.link.recorder = recorder->get();
  Report report = RunLeader(options.run, *std::move(followers));
  options.run.link.recorder = nullptr;
  (*recorder)->End(report);
  return report;
}

// Empty if nothing speaks against a restart.
std::string Obstacle(const Report& report, RestartLimit& limit) {
  if (SignalForwarder::WasToldToEnd()) return "it had been told to end";
  for (const wire::UnverifiedFile& file : report.divergence().files()) {
    if (!file.undone()) return absl::StrCat(Escape(file.path()), " still holds unverified writes");
  }
  if (limit.Allows(Clock::now())) return "";
  return absl::StrCat("it has been restarted ", limit.recent(),
                      limit.recent() == 1 ? " time" : " times",
                      " in the last ten minutes (--max-restarts).\nBlock the suspect or fix the "
                      "cause, and start it again.");
}

Report Refrain(Report report, const std::string& obstacle) {
  report.set_error(WithRemedy("the program is not restarted, because " + obstacle, ""));
  LogError(report.error(), {{"event", "restart_refused"}});
  return report;
}

// `halted` is the report of the program's last generation.
Report RunAgain(LeaderOptions& options, const Report& halted) {
  options.connect = ForRestart(options.connect, halted);
  LinkOptions& link = options.run.link;
  link.past = halted;
  link.past.set_restarts(halted.restarts() + 1);
  const Clock::time_point end = Clock::now() + absl::ToChronoNanoseconds(link.follower_timeout);
  for (auto pause = kFirstRetryPause;; pause = std::min(2 * pause, kLongestRetryPause)) {
    absl::StatusOr<std::vector<FollowerLink>> followers = ConnectFollowers(options.connect, link);
    if (SignalForwarder::WasToldToEnd()) return Refrain(halted, "it has been told to end");
    Report report = followers.ok() ? RunLeader(options.run, *std::move(followers))
                                   : FailureReport(std::string(followers.status().message()));
    if (report.outcome() != Report::FAILED || report.events() > halted.events()) return report;
    if (report.exit_status() != kExitFailed || Clock::now() >= end)
      return Refrain(halted, "it cannot be started: " + report.error());
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

Report FailToStart(const LeaderOptions& options, const absl::Status& cause, int exit_status) {
  Report report = FailureReport(std::string(cause.message()), exit_status);
  AddPlannedFollowers(options.connect, report);
  LogError(report.error());
  return report;
}

Report RunGenerations(LeaderOptions& options, absl::FunctionRef<void(const Report&)> on_restart) {
  options.run.link.locate = [&options](const std::string& follower) {
    return LocateFollower(options.connect, options.run.link, follower);
  };
  if (options.run.link.on_divergence != OnDivergence::kRestart) return RunFirst(options);

  options.run.features.push_back(std::make_shared<KeptSockets>());
  RestartLimit limit(options.max_restarts);
  Report report = RunFirst(options);
  while (report.outcome() == Report::DIVERGED && report.error().empty()) {
    if (const std::string obstacle = Obstacle(report, limit); !obstacle.empty())
      return Refrain(report, obstacle);
    LogWarning(absl::StrCat("restarting the program at new addresses (", limit.recent(),
                            " of at most ", options.max_restarts, " in ten minutes).",
                            options.record.empty() || report.restarts() != 0
                                ? ""
                                : "\nThe recording ends with that divergence."),
               {{"event", "restart"}});
    if (options.run.outputs == Outputs::kDirect)
      LogWarning(
          "under --outputs direct no write is undone, so its files may hold unverified ones.");
    on_restart(report);
    const wire::Divergence cause = report.divergence();
    report = RunAgain(options, report);
    if (!report.has_divergence()) *report.mutable_divergence() = cause;
  }
  return report;
}

}  // namespace mvx
