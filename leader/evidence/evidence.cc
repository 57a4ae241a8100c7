#include "leader/evidence/evidence.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "kernel/proc.h"
#include "leader/launch/caller.h"
#include "monitor/explain/core.h"

namespace mvx {

namespace {

// Whoever sees the report should find the cores too, unless those are slow.
constexpr auto kReportWaitsForCore = std::chrono::seconds(2);
// How long clients wait for the follower's core, at a restart.
constexpr auto kPatienceBeforeRestart = std::chrono::seconds(10);
// The core has to come at 4 MB/s at least.
constexpr auto kTimePerByte = std::chrono::nanoseconds(250);

void WarnUnless(const absl::Status& status, const std::string& path) {
  if (status.ok()) return;
  LogWarning(absl::StrCat("cannot save ", Escape(path), ": ", status.message(), "."),
             {{"event", "evidence_lost"}});
}

}  // namespace

void Evidence::OnFinding(const std::shared_ptr<Finding>& finding) {
  wire::Divergence& found = finding->divergence;
  // Several followers may object to one event.
  if (latest_ != nullptr && finding->position && latest_->position == finding->position &&
      latest_->thread == finding->thread && !finding->halts) {
    found.set_evidence(latest_->divergence.evidence());
    finding->core = nullptr;
    return;
  }
  const auto place = parts_.folder.Add(absl::FromUnixNanos(found.time_unix_ns()));
  if (!place.ok()) {
    finding->core = nullptr;
    return WarnUnless(place.status(), "the evidence");
  }
  found.set_evidence(place->path);
  Incident& incident = incidents_.emplace_back();
  incident.finding = latest_ = finding;
  if (place->has_room_for_cores) return;
  incident.wants_leaders_core = false;
  finding->core = nullptr;
  WarnUnless(absl::ResourceExhaustedError(
                 "the first incidents there fill the folder. Move them elsewhere"),
             incident.PathOf("*.core"));
}

absl::Status Evidence::WriteLeadersCore(const Incident& incident) const {
  // The leader runs ahead, so the thread may have ended.
  Task* thread = parts_.monitor.Find(incident.finding->thread);
  for (const auto& [id, other] : parts_.monitor.tasks()) {
    if (thread == nullptr || !thread->has_space()) thread = other.get();
  }
  if (thread == nullptr || !thread->has_space())
    return absl::NotFoundError("the program has ended");
  CoreFile file(incident.PathOf("leader.core"));
  return WriteCore(
      *thread, [](Task& task) { return OwnTid(task.tracee().tid()); },
      [&file](const wire::CorePiece& piece) { return file.Take(piece); });
}

absl::Status Evidence::FetchCore(Incident& incident) const {
  if (!incident.core) {
    incident.core.emplace(incident.PathOf("follower.core"));
    incident.deadline = Clock::now() + parts_.patience;
  }
  MVX_ASSIGN_OR_RETURN(const std::vector<wire::CorePiece> pieces, incident.finding->core->Take());
  for (const wire::CorePiece& piece : pieces) {
    MVX_RETURN_IF_ERROR(incident.core->Take(piece));
    incident.deadline += kTimePerByte * piece.content().size();
  }
  if (incident.core->whole() || Clock::now() < incident.deadline) return absl::OkStatus();
  return absl::DeadlineExceededError("it takes too long to fetch it from that follower");
}

absl::Status Evidence::WriteReport(const Incident& incident) const {
  const bool halts = incident.finding->halts;
  Report report = final_report_ ? *final_report_ : parts_.report();
  if (!halts || !report.has_divergence())
    *report.mutable_divergence() = incident.finding->divergence;
  report.MergeFrom(parts_.identity);
  const std::string path = incident.PathOf("report.json");
  const std::string draft = path + ".new";
  const UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid()) return ErrnoError("open");
  absl::Status status = WriteAll(
      file.get(), halts && parts_.halts_for_good ? ToJson(report) : ToIncidentJson(report));
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) status = ErrnoError("rename");
  unlink(draft.c_str());
  return status;
}

void Evidence::Advance(Incident& incident) const {
  Finding& finding = *incident.finding;
  if (std::exchange(incident.wants_leaders_core, false))
    WarnUnless(WriteLeadersCore(incident), incident.PathOf("leader.core"));
  if (finding.core != nullptr) {
    const absl::Status fetched = FetchCore(incident);
    WarnUnless(fetched, incident.PathOf("follower.core"));
    if (!fetched.ok() || incident.core->whole()) {
      incident.core.reset();
      finding.core = nullptr;
    }
  }
  // After a halt it also says what became of the program's files.
  const bool is_complete = finding.announced && (!finding.halts || final_report_);
  const bool awaits_core =
      finding.core != nullptr && Clock::now() - finding.since < kReportWaitsForCore;
  if (is_complete && !awaits_core && std::exchange(incident.wants_report, false))
    WarnUnless(WriteReport(incident), incident.PathOf("report.json"));
}

void Evidence::Serve() {
  for (Incident& incident : incidents_) Advance(incident);
  incidents_.remove_if([](const Incident& incident) {
    return !incident.wants_report && incident.finding->core == nullptr;
  });
}

void Evidence::OnEnd(const Report& report) {
  final_report_ = report;
  Bell& bell = parts_.monitor.bell();
  const bool restarts = report.outcome() == Report::DIVERGED && !parts_.halts_for_good;
  const Clock::time_point end =
      restarts ? Clock::now() + kPatienceBeforeRestart : Clock::time_point::max();
  for (const uint64_t requests = RequestsToEnd(); !incidents_.empty();) {
    const uint32_t count = bell.Count();
    for (Incident& incident : incidents_) {
      if (RequestsToEnd() != requests || Clock::now() >= end) incident.deadline = {};
    }
    Serve();
    if (!incidents_.empty()) bell.Wait(count, RunPage::kAsleep, std::chrono::milliseconds(100));
  }
}

}  // namespace mvx
