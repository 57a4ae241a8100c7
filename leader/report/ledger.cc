#include "leader/report/ledger.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace mvx {

// The program chooses topics and names, so their number is bounded.
constexpr size_t kMaxWarnings = 200;
constexpr size_t kMaxNotDiversified = 1000;

RunLedger::RunLedger(RunStats* stats, const Report& past)
    : stats_(stats),
      agent_calls_(past.calls().agent()),
      monitor_calls_(past.calls().monitor()),
      lockstep_calls_(past.calls().lockstep()),
      sync_ops_(past.sync_ops()),
      agent_accesses_(past.shm_accesses().agent()),
      monitor_accesses_(past.shm_accesses().monitor()),
      gate_entries_(past.partial_entries()),
      exempt_writes_(past.exempt_writes()),
      restarts_(past.restarts()),
      stops_(past.stops()),
      not_diversified_(past.not_diversified().begin(), past.not_diversified().end()) {
  for (int index = 0; index < stops_.size(); ++index) causes_[stops_[index].cause()] = index;
}

int RunLedger::IndexOfCause(std::string_view cause) {
  const auto [found, is_new] = causes_.try_emplace(std::string(cause), stops_.size());
  if (is_new) stops_.Add()->set_cause(found->first);
  return found->second;
}

RunLedger::TimedStop::TimedStop(RunLedger& ledger, std::string_view cause)
    : ledger_(ledger), index_(ledger.IndexOfCause(cause)) {
  ledger.open_stops_[fiber_] = this;
}

RunLedger::TimedStop::~TimedStop() {
  ledger_.open_stops_.erase(fiber_);
  ledger_.AddStop(index_, Clock::now() - began_);
}

void RunLedger::AddStop(int index, std::chrono::nanoseconds taken) {
  StopCount& sum = stops_[index];
  sum.set_count(sum.count() + 1);
  sum.set_nanoseconds(sum.nanoseconds() + taken.count());
  if (stats_ == nullptr) return;
  stats_->Update([&](Report& run) {
    if (run.stops_size() != stops_.size()) *run.mutable_stops() = stops_;
    *run.mutable_stops(index) = sum;
  });
}

void RunLedger::AddWait(int index, std::chrono::nanoseconds waited) {
  StopCount& sum = stops_[index];
  sum.set_waits(sum.waits() + 1);
  sum.set_wait_nanoseconds(sum.wait_nanoseconds() + waited.count());
}

void RunLedger::NoteAgentsWait(std::string_view cause, Clock::time_point began) {
  const std::chrono::nanoseconds waited = Clock::now() - began;
  const int index = IndexOfCause(cause);
  AddWait(index, waited);
  AddStop(index, waited);
}

RunLedger::OwnTime::OwnTime(RunLedger& ledger) {
  if (const auto open = ledger.open_stops_.find(Fiber::Current()); open != ledger.open_stops_.end())
    stop_ = open->second;
}

RunLedger::OwnTime::~OwnTime() {
  if (stop_ != nullptr) stop_->began_ += Clock::now() - began_;
}

void RunLedger::NoteLockstepWait(Clock::time_point began) {
  const std::chrono::nanoseconds waited = Clock::now() - began;
  if (stats_ != nullptr) stats_->lockstep_wait.Observe(waited);
  if (const auto open = open_stops_.find(Fiber::Current()); open != open_stops_.end())
    AddWait(open->second->index_, waited);
}

void RunLedger::WarnOnce(const std::string& topic, const std::string& message) {
  if (warned_.size() < kMaxWarnings && warned_.insert(topic).second) LogWarning(message);
}

void RunLedger::NoteNotDiversified(const std::string& name) {
  NoteShortfall(name, absl::StrCat(Escape(name),
                                   " cannot be moved, so an attack can reuse its code in all "
                                   "variants.\nBuild it as position-independent code if you can."));
}

void RunLedger::NoteShortfall(const std::string& name, const std::string& warning) {
  std::vector<std::string>& names = not_diversified_;
  if (names.size() >= kMaxNotDiversified || std::ranges::count(names, name) != 0) return;
  names.push_back(name);
  Publish([&name](Report& run) { run.add_not_diversified(name); });
  if (expects_diversity_ && !warning.empty() && names.size() <= kMaxWarnings)
    LogWarning(warning, {{"event", "not_diversified"}});
}

void RunLedger::CopyCounts(Report& report) const {
  report.mutable_calls()->set_agent(agent_calls_);
  report.mutable_calls()->set_monitor(monitor_calls_);
  report.mutable_calls()->set_lockstep(lockstep_calls_);
  report.set_sync_ops(sync_ops_);
  report.mutable_shm_accesses()->set_agent(agent_accesses_);
  report.mutable_shm_accesses()->set_monitor(monitor_accesses_);
  report.set_partial_entries(gate_entries_);
  report.set_exempt_writes(exempt_writes_);
  report.set_restarts(restarts_);
}

void RunLedger::Finish(Report& report) const {
  CopyCounts(report);
  *report.mutable_stops() = stops_;
  report.mutable_not_diversified()->Assign(not_diversified_.begin(), not_diversified_.end());
}

}  // namespace mvx
