#include "leader/report/status.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "proto/divergence_kind.h"

namespace mvx {
namespace {

bool IsUp(const FollowerReport& follower) { return follower.state() == FollowerReport::CHECKING; }

double LagSeconds(const FollowerReport& follower) {
  if (!follower.has_behind_since_ns()) return 0;
  const Clock::time_point since{std::chrono::nanoseconds(follower.behind_since_ns())};
  return std::chrono::duration<double>(Clock::now() - since).count();
}

// Empty unless the follower has diverged. The follower chose the name, so only known ones pass.
std::string DivergenceKindOf(const FollowerReport& follower) {
  return follower.has_divergence() ? NameOf(ParseDivergenceKind(follower.divergence().kind())) : "";
}

Health HealthOf(const Report& run) {
  using Level = Health::Level;
  const size_t all = run.followers().size();
  const size_t up = std::ranges::count_if(run.followers(), IsUp);
  if (all == 0) return {Level::kBad, "Starting: waiting for the followers."};
  if (up == 0) return {Level::kBad, "Unprotected: no follower is left."};
  const std::string count = absl::StrCat(up, " of ", all, " followers checking.");
  if (up < all) return {Level::kDegraded, "Degraded: " + count};
  return {Level::kGood, "Protected: " + count};
}

void AddFollower(Exposition& out, const FollowerReport& follower) {
  const Exposition::Labels labels = {{"follower", follower.address()}};
  out.AddGauge("mvx_follower_info", "Always 1. The labels give the transport in use.", 1,
               {labels[0], {"transport", follower.transport()}});
  out.AddGauge("mvx_follower_up", "1 while the follower is in the run.", IsUp(follower) ? 1 : 0,
               labels);
  out.AddGauge("mvx_follower_lag_seconds", "Age of the oldest event that it has not verified.",
               LagSeconds(follower), labels);
  out.AddGauge("mvx_follower_lag_bytes", "Size of the events that it has not verified.",
               static_cast<double>(follower.lag_bytes()), labels);
  out.AddCounter("mvx_stream_bytes_total", "Bytes of events and files sent to it.",
                 follower.stream_bytes(), labels);
  out.AddCounter("mvx_follower_resumes_total", "Times that its connection was cut and resumed.",
                 follower.resumes(), labels);
  if (follower.state() == FollowerReport::LOST) {
    out.AddGauge(
        "mvx_follower_lost_timestamp_seconds", "When the follower was lost.",
        static_cast<double>(absl::ToUnixSeconds(absl::FromUnixNanos(follower.lost_at_unix_ns()))),
        labels);
  }
  const std::string seen = DivergenceKindOf(follower);
  for (const char* kind : kDivergenceKindNames) {
    out.AddCounter("mvx_divergences_total", "Divergences, by what differed.", seen == kind ? 1 : 0,
                   {labels[0], {"kind", kind}});
  }
}

}  // namespace

LeaderStatus::LeaderStatus(std::string name, std::shared_ptr<const RunStats> stats,
                           std::optional<absl::Time> credentials_expiry)
    : name_(std::move(name)),
      credentials_expiry_(credentials_expiry),
      started_(absl::Now()),
      stats_(std::move(stats)) {}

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
  out.AddCounter("mvx_events_total", "Events that the leader has produced.", run.events());
  out.AddCounter("mvx_sync_ops_total", "Synchronising operations between threads.", run.sync_ops());
  out.AddHistogram("mvx_lockstep_wait_seconds", "Time that a call waited for the followers.",
                   stats_->lockstep_wait);
  out.AddHistogram("mvx_output_hold_seconds", "Time that a queued output waited to be verified.",
                   stats_->output_hold);
  for (const FollowerReport& follower : run.followers()) AddFollower(out, follower);
  if (credentials_expiry_) out.AddCertificateExpiry(*credentials_expiry_);
  return out;
}

Health LeaderStatus::CheckHealth() { return HealthOf(stats_->Read()); }

void LeaderStatus::Sample() {
  const Report run = stats_->Read();
  lags_.resize(run.followers().size());
  auto lag = lags_.begin();
  for (const FollowerReport& follower : run.followers()) {
    (lag++)->Add(IsUp(follower) ? 1000 * LagSeconds(follower) : NAN);
  }
}

Page LeaderStatus::Draw() {
  const Report run = stats_->Read();
  lags_.resize(run.followers().size());
  std::vector<Page::Row> followers;
  std::vector<Page::Row> divergences;
  std::vector<Page::Row> losses;
  std::vector<Page::Line> lines;
  for (const FollowerReport& follower : run.followers()) {
    const bool up = IsUp(follower);
    followers.push_back({follower.address(), follower.transport(), StateName(follower),
                         up ? absl::StrFormat("%.1f ms", 1000 * LagSeconds(follower)) : "",
                         up ? Page::Size(follower.lag_bytes()) : "",
                         Page::Count(follower.events_verified()),
                         Page::Size(follower.stream_bytes())});
    if (follower.has_divergence()) {
      divergences.push_back({Page::Moment(absl::FromUnixNanos(follower.diverged_at_unix_ns())),
                             follower.address(), DivergenceKindOf(follower),
                             follower.divergence().syscall()});
    }
    if (follower.state() == FollowerReport::LOST) {
      losses.push_back({Page::Moment(absl::FromUnixNanos(follower.lost_at_unix_ns())),
                        follower.address(), follower.loss_reason()});
    }
    lines.push_back({follower.address(), &lags_[lines.size()]});
  }

  Page page("mvx-leader: " + name_, HealthOf(run));
  page.AddTable("Followers",
                {"Follower", "Transport", "State", "Lag", "Unverified", "Events verified", "Sent"},
                followers);
  page.AddChart("Lag", "ms", 100, lines);
  if (!losses.empty()) page.AddTable("Losses", {"Time", "Follower", "Reason"}, losses);
  page.AddTable("Divergences", {"Time", "Follower", "Kind", "Call"}, divergences);
  page.AddTable(
      "Run", {"Started", "Events", "Calls by agent", "Calls by monitor", "In lockstep"},
      {{Page::Moment(started_), Page::Count(run.events()), Page::Count(run.calls().agent()),
        Page::Count(run.calls().monitor()), Page::Count(run.calls().lockstep())}});
  return page;
}

}  // namespace mvx
