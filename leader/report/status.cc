#include "leader/report/status.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

namespace mvx {
namespace {

double LagSeconds(const RunStats::Follower& follower) {
  if (!follower.behind_since) return 0;
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - *follower.behind_since)
      .count();
}

Health HealthOf(const RunStats::Snapshot& run) {
  using Level = Health::Level;
  const size_t all = run.followers.size();
  const size_t up = std::ranges::count(run.followers, true, &RunStats::Follower::up);
  if (all == 0) return {Level::kBad, "Starting: waiting for the followers."};
  if (up == 0) return {Level::kBad, "Unprotected: no follower is left."};
  const std::string count = absl::StrCat(up, " of ", all, " followers checking.");
  if (up < all) return {Level::kDegraded, "Degraded: " + count};
  return {Level::kGood, "Protected: " + count};
}

void AddFollower(Exposition& out, const RunStats::Follower& follower) {
  const Exposition::Labels labels = {{"follower", follower.address}};
  out.AddGauge("mvx_follower_info", "Always 1. The labels give the transport in use.", 1,
               {labels[0], {"transport", follower.transport}});
  out.AddGauge("mvx_follower_up", "1 while the follower is in the run.", follower.up ? 1 : 0,
               labels);
  out.AddGauge("mvx_follower_lag_seconds", "Age of the oldest event that it has not verified.",
               LagSeconds(follower), labels);
  out.AddGauge("mvx_follower_lag_bytes", "Size of the events that it has not verified.",
               static_cast<double>(follower.lag_bytes), labels);
  out.AddCounter("mvx_stream_bytes_total", "Bytes of events and files sent to it.",
                 follower.stream_bytes, labels);
  const std::string seen =
      follower.divergence ? KnownDivergenceKind(follower.divergence->kind) : "";
  for (const char* kind : kDivergenceKinds) {
    out.AddCounter("mvx_divergences_total", "Divergences, by what differed.", seen == kind ? 1 : 0,
                   {labels[0], {"kind", kind}});
  }
}

}  // namespace

LeaderStatus::LeaderStatus(std::string program, std::optional<absl::Time> credentials_expiry)
    : program_(std::move(program)),
      credentials_expiry_(credentials_expiry),
      started_(absl::Now()) {}

Exposition LeaderStatus::Metrics() {
  const RunStats::Snapshot run = stats_.Read();
  Exposition out("leader");
  for (const auto& [path, calls] :
       {std::pair("agent", run.calls.agent), std::pair("monitor", run.calls.monitor)}) {
    out.AddCounter("mvx_syscalls_total", "System calls and clock reads, by who handled them.",
                   calls, {{"path", path}});
  }
  for (const auto& [path, accesses] : {std::pair("agent", run.shm_accesses.agent),
                                       std::pair("monitor", run.shm_accesses.monitor)}) {
    out.AddCounter("mvx_shm_accesses_total", "Replicated accesses to external shared memory.",
                   accesses, {{"path", path}});
  }
  out.AddCounter("mvx_events_total", "Events that the leader has produced.", run.events);
  out.AddCounter("mvx_sync_ops_total", "Synchronising operations between threads.", run.sync_ops);
  out.AddHistogram("mvx_lockstep_wait_seconds", "Time that a call waited for the followers.",
                   stats_.lockstep_wait);
  out.AddHistogram("mvx_output_hold_seconds", "Time that a queued output waited to be verified.",
                   stats_.output_hold);
  for (const RunStats::Follower& follower : run.followers) AddFollower(out, follower);
  if (credentials_expiry_) out.AddCertificateExpiry(*credentials_expiry_);
  return out;
}

Health LeaderStatus::CheckHealth() { return HealthOf(stats_.Read()); }

void LeaderStatus::Sample() {
  const RunStats::Snapshot run = stats_.Read();
  lags_.resize(run.followers.size());
  for (size_t i = 0; i < lags_.size(); ++i) {
    lags_[i].Add(run.followers[i].up ? 1000 * LagSeconds(run.followers[i]) : NAN);
  }
}

Page LeaderStatus::Draw() {
  const RunStats::Snapshot run = stats_.Read();
  lags_.resize(run.followers.size());
  std::vector<Page::Row> followers;
  std::vector<Page::Row> divergences;
  std::vector<Page::Line> lines;
  for (const RunStats::Follower& follower : run.followers) {
    const char* gone = follower.divergence ? "diverged" : "lost";
    followers.push_back({follower.address, follower.transport, follower.up ? "checking" : gone,
                         follower.up ? absl::StrFormat("%.1f ms", 1000 * LagSeconds(follower)) : "",
                         follower.up ? Page::Size(follower.lag_bytes) : "",
                         Page::Count(follower.events_verified), Page::Size(follower.stream_bytes)});
    if (const auto& divergence = follower.divergence) {
      divergences.push_back({Page::Moment(divergence->time), follower.address,
                             KnownDivergenceKind(divergence->kind), divergence->syscall});
    }
    lines.push_back({follower.address, &lags_[lines.size()]});
  }

  Page page("mvx-leader: " + program_, HealthOf(run));
  page.AddTable("Followers",
                {"Follower", "Transport", "State", "Lag", "Unverified", "Events verified", "Sent"},
                followers);
  page.AddChart("Lag", "ms", 100, lines);
  page.AddTable("Divergences", {"Time", "Follower", "Kind", "Call"}, divergences);
  page.AddTable("Run", {"Started", "Events", "Calls by agent", "Calls by monitor", "In lockstep"},
                {{Page::Moment(started_), Page::Count(run.events), Page::Count(run.calls.agent),
                  Page::Count(run.calls.monitor), Page::Count(run.calls.lockstep)}});
  return page;
}

}  // namespace mvx
