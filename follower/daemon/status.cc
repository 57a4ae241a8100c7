#include "follower/daemon/status.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "proto/pki/credentials.h"

namespace mvx {
namespace {

constexpr size_t kRecentDivergences = 20;

}  // namespace

DaemonStatus::DaemonStatus(std::string credentials_folder, absl::Time credentials_expiry,
                           size_t max_runs)
    : credentials_folder_(std::move(credentials_folder)),
      max_runs_(max_runs),
      credentials_expiry_(credentials_expiry) {}

void DaemonStatus::OnAdmitted(pid_t run) {
  const std::lock_guard lock(mutex_);
  runs_[run] = {absl::Now(), {}};
}

void DaemonStatus::OnRefused() {
  const std::lock_guard lock(mutex_);
  ++outcomes_["refused"];
}

void DaemonStatus::OnNews(pid_t run, const RunNews& news) {
  const std::lock_guard lock(mutex_);
  const auto found = runs_.find(run);
  if (found == runs_.end()) return;
  const RunNews before = std::exchange(found->second.news, news);
  if (news.divergence_kind.empty() || !before.divergence_kind.empty()) return;
  const DivergenceKind kind = ParseDivergenceKind(news.divergence_kind);
  ++divergences_[kind];
  if (recent_divergences_.size() == kRecentDivergences) recent_divergences_.pop_back();
  recent_divergences_.push_front({Page::Moment(absl::Now()), absl::StrCat(run), news.name,
                                  news.leader, NameOf(kind), news.divergence_call});
}

void DaemonStatus::OnEnded(pid_t run, int wait_status) {
  const std::lock_guard lock(mutex_);
  const auto ended = runs_.extract(run);
  if (ended.empty()) return;
  const char* agreed = wait_status == 0 ? "ended" : "failed";
  ++outcomes_[ended.mapped().news.divergence_kind.empty() ? agreed : "diverged"];
}

void DaemonStatus::OnDraining() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
}

Exposition DaemonStatus::Metrics() {
  // The files may have been replaced. Expired ones fail to load, and keep the date last seen.
  if (const auto loaded = LoadCredentials(credentials_folder_, Role::kFollower); loaded.ok()) {
    credentials_expiry_ = loaded->expiry;
  }
  Exposition out("follower");
  out.AddCertificateExpiry(credentials_expiry_);

  const std::lock_guard lock(mutex_);
  out.AddGauge("mvx_runs_active", "Runs being followed.", static_cast<double>(runs_.size()));
  out.AddGauge("mvx_runs_limit", "The value of --max-runs.", static_cast<double>(max_runs_));
  for (const char* transport : {"grpc", "rdma"}) {
    const auto uses_it = [&](const auto& run) { return run.second.news.transport == transport; };
    out.AddGauge("mvx_runs_connected", "Runs being followed, by the transport in use.",
                 static_cast<double>(std::ranges::count_if(runs_, uses_it)),
                 {{"transport", transport}});
  }
  std::map<std::string, int> named;
  for (const auto& [pid, run] : runs_) ++named[run.news.name];
  for (const auto& [name, count] : named)
    out.AddGauge("mvx_runs_named", "Runs being followed, by their names.", count, {{"name", name}});
  for (const auto& [outcome, count] : outcomes_) {
    out.AddCounter("mvx_runs_total", "Runs that are over or were refused.", count,
                   {{"outcome", outcome}});
  }
  for (const char* kind : kDivergenceKindNames) {
    out.AddCounter("mvx_divergences_total", "Divergences, by what differed.",
                   divergences_[ParseDivergenceKind(kind)], {{"kind", kind}});
  }
  return out;
}

Health DaemonStatus::CheckHealth() {
  using Level = Health::Level;
  if (const auto loaded = LoadCredentials(credentials_folder_, Role::kFollower); !loaded.ok())
    return {Level::kBad,
            Printable(absl::StrCat("Refusing every leader: ", loaded.status().message()))};
  const std::lock_guard lock(mutex_);
  const std::string load = absl::StrCat(runs_.size(), " of at most ", max_runs_, " runs.");
  if (draining_) return {Level::kBad, "Draining: " + load};
  if (runs_.size() >= max_runs_) return {Level::kDegraded, "Full: " + load};
  return {Level::kGood, "Ready: " + load};
}

void DaemonStatus::Sample() {
  const std::lock_guard lock(mutex_);
  active_.Add(static_cast<double>(runs_.size()));
}

Page DaemonStatus::Draw() {
  Page page("mvx-follower", CheckHealth());
  const std::lock_guard lock(mutex_);
  std::vector<Page::Row> runs;
  runs.reserve(runs_.size());
  for (const auto& [pid, run] : runs_) {
    runs.push_back({Page::Moment(run.started), absl::StrCat(pid), run.news.name, run.news.leader,
                    run.news.transport});
  }
  page.AddTable("Runs", {"Started", "Run", "Name", "Leader", "Transport"}, runs);
  page.AddChart("Load", "", 2, {{"active runs", &active_}});
  page.AddTable("Recent divergences", {"Time", "Run", "Name", "Leader", "Kind", "Call"},
                {recent_divergences_.begin(), recent_divergences_.end()});
  return page;
}

}  // namespace mvx
