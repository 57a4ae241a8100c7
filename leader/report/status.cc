#include "leader/report/status.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text/units.h"
#include "proto/divergence_kind.h"

namespace mvx {
namespace {

// Whether it has been lost, and is not checking again yet.
bool IsMissing(const FollowerReport& follower) {
  return follower.state() == FollowerReport::LOST ||
         (follower.state() == FollowerReport::JOINING &&
          follower.lost_at_unix_ns() > follower.joined_at_unix_ns());
}

// Whether an operator is adding it. The run lacks nothing until then.
bool IsBeingAdded(const FollowerReport& follower) {
  return follower.state() == FollowerReport::JOINING && !IsMissing(follower);
}

double UnixSeconds(int64_t unix_ns) {
  return static_cast<double>(absl::ToUnixSeconds(absl::FromUnixNanos(unix_ns)));
}

std::string MomentOf(int64_t unix_ns) {
  return unix_ns == 0 ? "" : Page::Moment(absl::FromUnixNanos(unix_ns));
}

// One that is joining is behind by design, and keeps nobody waiting.
double LagSeconds(const FollowerReport& follower) {
  if (!IsChecking(follower) || !follower.has_behind_since_ns()) return 0;
  const Clock::time_point since{std::chrono::nanoseconds(follower.behind_since_ns())};
  return std::chrono::duration<double>(Clock::now() - since).count();
}

// Empty unless the follower has diverged. The follower chose the name, so only known ones pass.
std::string DivergenceKindOf(const FollowerReport& follower) {
  return follower.has_divergence() ? NameOf(ParseDivergenceKind(follower.divergence().kind())) : "";
}

Health HealthOf(const Report& run) {
  using Level = Health::Level;
  if (run.followers().empty()) return {Level::kBad, "Starting: waiting for the followers."};
  if (run.outcome() == Report::DIVERGED) return {Level::kBad, "Stopped for a divergence."};
  if (!run.stuck().empty()) return {Level::kBad, "Stuck: " + Printable(run.stuck()) + "."};
  const size_t up = CountChecking(run);
  if (up == 0) return {Level::kBad, "Unprotected: no follower is left."};
  const size_t all = std::ranges::count_if(run.followers(), [](const FollowerReport& follower) {
    return follower.state() != FollowerReport::REMOVED && !IsBeingAdded(follower);
  });
  const size_t added = std::ranges::count_if(run.followers(), IsBeingAdded);
  const std::string count =
      absl::StrCat(up, " of ", all, " followers checking",
                   added == 0 ? "" : absl::StrCat(", ", added, " more joining"), ".");
  if (up < all) return {Level::kDegraded, "Degraded: " + count};
  return {Level::kGood, "Protected: " + count};
}

void AddFollowerGauges(Exposition& out, const FollowerReport& follower) {
  const Exposition::Labels labels = {{"follower", follower.address()}};
  for (const char* state : {"joining", "checking", "lost", "diverged", "removed"}) {
    out.AddGauge("mvx_follower_state", "1 for the state that the follower is in.",
                 StateName(follower) == state ? 1 : 0, {labels[0], {"state", state}});
  }
  if (HasBeenLost(follower)) {
    out.AddGauge("mvx_follower_last_loss_timestamp_seconds",
                 "When the follower was last lost, even if it has joined again.",
                 UnixSeconds(follower.lost_at_unix_ns()), labels);
  }
  // Rules take a follower that is not up for a fault.
  if (follower.state() == FollowerReport::REMOVED) return;
  const bool up = IsChecking(follower);
  out.AddGauge("mvx_follower_info", "Always 1. The labels give the transport in use.", 1,
               {labels[0], {"transport", follower.transport()}});
  out.AddGauge("mvx_follower_up", "1 while the follower is checking.", up ? 1 : 0, labels);
  out.AddGauge("mvx_follower_lag_seconds", "Age of the oldest event that it has not verified.",
               LagSeconds(follower), labels);
  out.AddGauge("mvx_follower_lag_bytes", "Size of the events that it has not verified.",
               up ? static_cast<double>(follower.lag_bytes()) : 0, labels);
  if (IsMissing(follower)) {
    out.AddGauge("mvx_follower_lost_timestamp_seconds", "When the follower was lost.",
                 UnixSeconds(follower.lost_at_unix_ns()), labels);
  }
}

void AddFollowerCounters(Exposition& out, const FollowerReport& follower) {
  // A new address is forgotten if its first join fails, and its counts would then start again.
  if (IsBeingAdded(follower) && follower.joins() == 0) return;
  const Exposition::Labels labels = {{"follower", follower.address()}};
  out.AddCounter("mvx_stream_bytes_total", "Bytes of events and files sent to it.",
                 follower.stream_bytes(), labels);
  out.AddCounter("mvx_follower_resumes_total", "Times that its connection was cut and resumed.",
                 follower.resumes(), labels);
  out.AddCounter("mvx_follower_joins_total", "Times that it has joined, the start included.",
                 follower.joins(), labels);
  out.AddCounter("mvx_follower_failed_joins_total", "Joins that failed after it had answered.",
                 follower.failed_joins(), labels);
  out.AddCounter("mvx_follower_losses_total", "Times that it was lost while it was checking.",
                 follower.losses(), labels);
  out.AddCounter("mvx_follower_outvotes_total", "Times that a quorum has outvoted it.",
                 follower.outvotes(), labels);
  for (const char* kind : kDivergenceKindNames) {
    const auto seen = follower.divergences().find(kind);
    out.AddCounter("mvx_divergences_total", "Divergences, by what differed.",
                   seen == follower.divergences().end() ? 0 : seen->second,
                   {labels[0], {"kind", kind}});
  }
}

void AddHeadCounts(Exposition& out, const Report& run) {
  out.AddGauge("mvx_followers_checking", "Followers that are checking.",
               static_cast<double>(CountChecking(run)));
  out.AddGauge("mvx_followers_minimum", "The value of --min-followers.",
               static_cast<double>(run.min_followers()));
  out.AddGauge("mvx_followers_quorum", "The value of --quorum, or 0 if all have to agree.",
               static_cast<double>(run.quorum()));
}

Page::Row FollowerRow(const FollowerReport& follower) {
  const bool up = IsChecking(follower);
  return {follower.address(),
          follower.transport(),
          StateName(follower),
          up ? absl::StrFormat("%.1f ms", 1000 * LagSeconds(follower)) : "",
          up ? SizeText(follower.lag_bytes()) : "",
          CountText(follower.events_verified()),
          SizeText(follower.stream_bytes())};
}

Page::Row JoinsRow(const FollowerReport& follower) {
  const bool joining = follower.state() == FollowerReport::JOINING;
  return {follower.address(),
          CountText(follower.joins()),
          MomentOf(follower.joined_at_unix_ns()),
          CountText(follower.resumes()),
          CountText(follower.failed_joins()),
          joining ? JoinProgressText(follower) : Printable(follower.join_problem())};
}

void AddStops(Exposition& out, const StopCount& stop) {
  const Exposition::Labels labels = {{"cause", stop.cause()}};
  out.AddCounter("mvx_stops_total", "Stops in the monitor, by call or kind of trap.", stop.count(),
                 labels);
  out.AddSeconds("mvx_stop_seconds_total", "Time that those stops took.",
                 SecondsOf(stop.nanoseconds()), labels);
  out.AddCounter("mvx_stop_waits_total", "Waits for the followers during those stops.",
                 stop.waits(), labels);
  out.AddSeconds("mvx_stop_wait_seconds_total", "Time that those waits took.",
                 SecondsOf(stop.wait_nanoseconds()), labels);
}

}  // namespace

std::string StatusLine(const Report& run) {
  std::string line = HealthOf(run).summary;
  if (run.restarts() != 0)
    absl::StrAppend(&line, " Restarts after a divergence: ", run.restarts(), ".");
  return line;
}

LeaderStatus::LeaderStatus(std::string name, std::shared_ptr<const RunStats> stats,
                           std::optional<absl::Time> credentials_expiry)
    : name_(std::move(name)),
      credentials_expiry_(credentials_expiry),
      started_(absl::Now()),
      stats_(std::move(stats)) {}

Report LeaderStatus::Observe() {
  Report run = stats_->Read();
  std::map<std::string, History> earlier = std::exchange(lags_, {});
  for (const FollowerReport& follower : run.followers())
    lags_.insert(earlier.extract(follower.address()));
  return run;
}

Exposition LeaderStatus::Metrics() {
  const Report run = stats_->Read();
  Exposition out("leader");
  out.AddGauge("mvx_run_info", "Always 1. The label gives the run's name.", 1, {{"name", name_}});
  for (const auto& [path, calls] :
       {std::pair("agent", run.calls().agent()), std::pair("monitor", run.calls().monitor())}) {
    out.AddCounter("mvx_syscalls_total", "System calls and clock reads, by who handled them.",
                   calls, {{"path", path}});
  }
  for (const auto& [path, accesses] : {std::pair("agent", run.shm_accesses().agent()),
                                       std::pair("monitor", run.shm_accesses().monitor())}) {
    out.AddCounter("mvx_shm_accesses_total", "Replicated accesses to external shared memory.",
                   accesses, {{"path", path}});
  }
  for (const StopCount& stop : run.stops()) AddStops(out, stop);
  out.AddGauge("mvx_halted", "1 from a halt for a divergence until the restart or the exit.",
               run.outcome() == Report::DIVERGED ? 1 : 0);
  out.AddGauge("mvx_stuck", "1 while the run makes no progress.", run.stuck().empty() ? 0 : 1);
  out.AddCounter("mvx_exempt_writes_total", "Writes that --exempt-files has covered.",
                 run.exempt_writes());
  out.AddCounter("mvx_restarts_total", "Restarts of the program after a divergence.",
                 run.restarts());
  out.AddCounter("mvx_events_total", "Events that the leader has produced.", run.events());
  out.AddCounter("mvx_sync_ops_total", "Synchronising operations between threads.", run.sync_ops());
  out.AddHistogram("mvx_lockstep_wait_seconds", "Time that a call waited for the followers.",
                   stats_->lockstep_wait);
  out.AddHistogram("mvx_output_hold_seconds", "Time that a queued output waited to be verified.",
                   stats_->output_hold);
  if (!run.followers().empty()) AddHeadCounts(out, run);
  for (const FollowerReport& follower : run.followers()) {
    AddFollowerGauges(out, follower);
    AddFollowerCounters(out, follower);
  }
  if (credentials_expiry_) out.AddCertificateExpiry(*credentials_expiry_);
  return out;
}

Health LeaderStatus::CheckHealth() { return HealthOf(stats_->Read()); }

void LeaderStatus::Sample() {
  const Report run = Observe();
  for (const FollowerReport& follower : run.followers())
    lags_[follower.address()].Add(IsChecking(follower) ? 1000 * LagSeconds(follower) : NAN);
}

Page LeaderStatus::Draw() {
  const Report run = Observe();
  std::vector<Page::Row> followers;
  std::vector<Page::Row> joins;
  std::vector<Page::Row> losses;
  std::vector<Page::Row> divergences;
  std::vector<Page::Line> lines;
  for (const FollowerReport& follower : run.followers()) {
    followers.push_back(FollowerRow(follower));
    joins.push_back(JoinsRow(follower));
    if (HasBeenLost(follower)) {
      losses.push_back({MomentOf(follower.lost_at_unix_ns()), follower.address(),
                        Printable(follower.loss_reason()), CountText(follower.losses()),
                        CountText(follower.outvotes())});
    }
    if (follower.has_divergence()) {
      divergences.push_back({MomentOf(follower.diverged_at_unix_ns()), follower.address(),
                             DivergenceKindOf(follower), follower.divergence().syscall()});
    }
    if (follower.state() != FollowerReport::REMOVED)
      lines.push_back({follower.address(), &lags_[follower.address()]});
  }

  Page page("mvx-leader: " + name_, HealthOf(run));
  page.AddTable("Followers",
                {"Follower", "Transport", "State", "Lag", "Unverified", "Events verified", "Sent"},
                followers);
  page.AddChart("Lag", "ms", 100, lines);
  page.AddTable("Joins",
                {"Follower", "Joins", "Last joined", "Resumes", "Failed joins", "Latest attempt"},
                joins);
  if (!losses.empty())
    page.AddTable("Losses", {"Last lost", "Follower", "Reason", "Losses", "Outvoted"}, losses);
  page.AddTable("Divergences", {"Time", "Follower", "Kind", "Call"}, divergences);
  const bool started = !run.followers().empty();
  page.AddTable("Run",
                {"Started", "Restarts", "Minimum", "Quorum", "Events", "Calls by agent",
                 "Calls by monitor", "In lockstep"},
                {{Page::Moment(started_), CountText(run.restarts()),
                  started ? CountText(run.min_followers()) : "", started ? QuorumText(run) : "",
                  CountText(run.events()), CountText(run.calls().agent()),
                  CountText(run.calls().monitor()), CountText(run.calls().lockstep())}});
  return page;
}

}  // namespace mvx
