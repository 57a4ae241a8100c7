#include "leader/leader.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "kernel/proc.h"
#include "leader/evidence/evidence.h"
#include "leader/evidence/explain.h"
#include "leader/launch/caller.h"
#include "leader/parallel/run.h"
#include "leader/partial/run.h"
#include "leader/partial/thread.h"
#include "leader/shm/shared_memory.h"
#include "monitor/aside.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;

constexpr auto kNapBeforeSleep = milliseconds(2);
constexpr auto kWatchInterval = milliseconds(1);
// How long readers may take nothing at the end of a run that has been told to end.
constexpr auto kPatienceOnceToldToEnd = std::chrono::seconds(10);

LeaderTask& AsLeading(Task& task) { return static_cast<LeaderTask&>(task); }

RunSettings SettingsOf(const RunOptions& options, uint32_t secret) {
  return {.policy = options.policy,
          .diversity = options.diversity,
          .holds_outputs = options.outputs == Outputs::kHeld,
          .exempts_files = !options.exempt_files.empty(),
          .parallel = options.threads != Threads::kSerial,
          .whole = !PartialRun::IsWanted(options),
          // Pointers mean the same to all that descend from one program, so these share shadows.
          .always_shares_memory = options.shm_pointers,
          .ring_limit =
              static_cast<uint32_t>(std::min<uint64_t>(Ring::kCapacity, options.link.max_lag)),
          .secret = secret};
}

LinkOptions LinkOptionsOf(const RunSettings& run, const RunOptions& options) {
  LinkOptions link = options.link;
  if (!run.whole) {
    link.bars_joining =
        "under --partial followers have only the pages that the leader has sent each of them since "
        "the start, so none can join later.\nRestart the program with it among --followers.";
  }
  return link;
}

OutputOptions OutputOptionsOf(const RunSettings& run, const RunOptions& options) {
  // Outside the gates of a partial run, threads send at once and read pipes unchecked.
  return {.holds = run.holds_outputs,
          .queues = run.holds_outputs && run.whole && run.policy == Level::kSocketRw,
          .guards_files = run.holds_outputs && options.link.on_divergence != OnDivergence::kAlert,
          .undoes = run.whole,
          .trusts_own_pipes = run.whole,
          .inherited = options.inherited_descriptors,
          .exempt = options.exempt_files};
}

}  // namespace

Report RunLeader(const RunOptions& options, std::vector<FollowerLink> followers) {
  absl::StatusOr<std::unique_ptr<Bell>> bell = Bell::Create();
  if (bell.ok()) return Leader(*std::move(bell), options, std::move(followers)).Run();
  Report report = FailureReport(std::string(bell.status().message()));
  LogError(report.error());
  return report;
}

Leader::Leader(std::unique_ptr<Bell> bell, const RunOptions& options,
               std::vector<FollowerLink> followers)
    : Monitor(std::move(bell)),
      options_(options),
      placement_(ChoosePlacement(options, followers.size())),
      settings_(SettingsOf(options, placement_.secret)),
      ledger_(options.stats, options.link.past),
      link_(this->bell(), files(), ledger_, LinkOptionsOf(settings_, options), std::move(followers),
            std::bind_front(&Leader::Explain, this), std::bind_front(&Leader::OnFinding, this)),
      outputs_(OutputOptionsOf(settings_, options), this->bell(), ledger_.hold_times(),
               {[this] { DrainEachRing(); },
                [this] { return link_.open_batch(); },
                {[this](pid_t pid) { return IsTraced(pid); }, [this] { return ListProcesses(); }}}),
      shipper_(files(), std::bind_front(&RunAside, std::ref(this->bell()))),
      shared_memory_(MakeLeaderSharedMemory(
          {settings_, options.shm_pointers, options.shm_internal, options.shm_profile,
           PathPatterns(options.exempt_files), *this, ledger_, mapper_, lockstep_})),
      calls_({lockstep_, outputs_, ledger_, *shared_memory_, features_},
             {mapper_, instrumenter_, *shared_memory_},
             {[this](pid_t tid) -> LeaderTask& { return AddThread(tid); }, numbering_,
              instrumenter_, ledger_},
             {numbering_, mapper_, instrumenter_, ledger_, loader_patches_}) {}

Report Leader::Run() {
  if (const absl::Status started = Start(); started.ok()) {
    Loop();
    for (const auto& feature : features_) {
      if (failure() || link_.halt()) break;
      if (const absl::Status done = feature->Finish(); !done.ok())
        Fail(std::string(done.message()));
    }
  } else {
    Fail(std::string(started.message()));
  }
  // What the rings hold after a divergence may be damaged too, and must not hide that.
  const bool failed = failure().has_value();
  if (failed || link_.halt()) Halt();
  KillAll();
  Conclude(failed);
  ledger_.Finish(report_);
  link_.Finish(report_);
  for (wire::UnverifiedFile& file : unverified_files_)
    *report_.mutable_divergence()->add_files() = std::move(file);
  for (const auto& feature : features_) feature->OnEnd(report_);
  return report_;
}

absl::Status Leader::Start() {
  if (options_.diversity == Diversity::kNone) ledger_.ExpectNoDiversity();
  MVX_RETURN_IF_ERROR(shared_memory_->Start());
  MVX_RETURN_IF_ERROR(AddFeatures());
  MVX_RETURN_IF_ERROR(Greet());
  FilterRules rules = settings_.uses_rings() ? AgentSites() : FilterRules();
  rules.policy = settings_.policy;
  // Outside gates the agent sends at once.
  rules.holds_outputs = settings_.holds_outputs && settings_.whole;
  rules.secret = settings_.secret;
  rules.local_calls = settings_.takes_local_calls();
  MVX_ASSIGN_OR_RETURN(first_pid_, LaunchProgram(options_, BuildCallFilter(rules)));
  LeaderTask& task = AddThread(first_pid_);
  *task.process().actions = SignalActions::Ignoring(CallerSignals().ignored);
  task.BeginFirst(CallerSignals().mask, [this](int error) { OnLaunchFailure(error); });
  return absl::OkStatus();
}

absl::Status Leader::AddFeatures() {
  if (options_.evidence != nullptr) {
    features_.push_back(std::make_unique<Evidence>(
        Evidence::Parts{.folder = *options_.evidence,
                        .monitor = *this,
                        .report = [this] { return ReportSoFar(); },
                        .identity = options_.identity,
                        .halts_for_good = options_.link.on_divergence == OnDivergence::kHalt,
                        .patience = absl::ToChronoNanoseconds(options_.link.follower_timeout)}));
  }
  if (settings_.parallel) {
    features_.push_back(std::make_unique<ParallelRun>(
        options_.threads, !options_.shm_internal.empty(), link_, ledger_, bell()));
  }
  if (settings_.whole) return absl::OkStatus();
  MVX_ASSIGN_OR_RETURN(std::unique_ptr<PartialRun> run, PartialRun::Create(options_));
  const PartialParts parts = {*run,  link_, lockstep_, ledger_, numbering_, outputs_.files(),
                              calls_};
  features_.push_back(std::make_unique<PartialExecution>(std::move(run), parts));
  return absl::OkStatus();
}

absl::Status Leader::Greet() {
  for (wire::Hello& hello : placement_.hellos) {
    for (const auto& feature : features_) feature->Describe(hello);
  }
  MVX_ASSIGN_OR_RETURN(const CpuModel own, CpuModel::Local());
  MVX_RETURN_IF_ERROR(Place(placement_.layout, placement_.agent_offset, settings_.sealed()));
  MVX_ASSIGN_OR_RETURN(const Agreement agreed,
                       link_.Greet(placement_.hellos, {own, CanFaultOnCpuid()}));
  settings_.cpu = agreed.cpu;
  settings_.faults_on_cpuid = agreed.faults_on_cpuid;
  settings_.limits_sends = agreed.takes_send_limits;
  settings_.has_revisions = agreed.takes_revisions && settings_.whole;
  if (settings_.exempts_files && !agreed.takes_revisions) {
    return absl::FailedPreconditionError(
        "--exempt-files needs followers of this release of mvx.\nUpgrade mvx on their hosts.");
  }
  shipper_.ChooseFixes({.cpuid = !agreed.faults_on_cpuid         ? FixChoice::kAlways
                                 : settings_.takes_local_calls() ? FixChoice::kIfSure
                                                                 : FixChoice::kNever,
                        .counter = settings_.allows_fast_clocks(),
                        .diversity = options_.diversity});
  // Frames are aligned to 64 bytes, which may cost one more such step.
  const uint64_t extra = agreed.cpu.SaveAreaSize() - own.SaveAreaSize();
  settings_.frame_padding = extra == 0 ? 0 : (extra / 64 + 2) * 64;
  return absl::OkStatus();
}

LeaderTask& Leader::AddThread(pid_t tid) {
  const LeaderTask::Parts parts = {settings_, link_,           lockstep_, ledger_, repairs_, rings_,
                                   outputs_,  *shared_memory_, calls_,    inputs_, images_};
  auto task = std::make_unique<LeaderTask>(*this, parts, numbering_.NewThread(), tid);
  for (const auto& feature : features_) feature->Attach(*task);
  return AsLeading(Adopt(std::move(task)));
}

void Leader::Loop() {
  for (;;) {
    const uint32_t count = bell().Count();
    link_.Receive();
    if (link_.halt() || failure()) return;
    lockstep_.Release(link_.verified());
    outputs_.Release(lockstep_.released());
    ForwardSignals();
    Reap();
    for (const auto& feature : features_) feature->Serve();
    repairs_.Serve();
    outputs_.DrainRings();
    if (Fiber::RunReady()) last_activity_ = Clock::now();
    shared_memory_->ReleaseWrites();
    outputs_.AssignBatches([this] { return link_.DemandForOutputs(); });
    if (failure() || Finished()) return;
    link_.Flush();
    link_.Publish();
    if (outputs_.has_closed_descriptors()) bell().Ring();
    Rest(count);
  }
}

void Leader::Rest(uint32_t count) {
  BatchSchedule& schedule = link_.schedule();
  const bool watching = Watch();
  RunPage::MonitorState state = schedule.dozes() ? RunPage::kDozing : RunPage::kNapping;
  Clock::duration timeout = link_.Nap();
  // In a busy program threads wait for their turn all the time, and nobody has to step in.
  if (watching && !schedule.busy()) timeout = std::min<Clock::duration>(timeout, kWatchInterval);
  if (!watching && link_.idle() && forwarder_.empty() &&
      sleep_policy_.AllowsSleep(last_activity_, Clock::now())) {
    state = RunPage::kAsleep;
    timeout = link_.patience();
  }
  // Agents publish without a fence, so it says that it has to be woken one nap before that is so.
  const bool announced = state == RunPage::kNapping || bell().page().monitor_state == state;
  if (!announced) timeout = std::min<Clock::duration>(timeout, kNapBeforeSleep);
  Wait(count, state, timeout);
  if (!announced || state != RunPage::kAsleep) return;
  const Clock::time_point now = Clock::now();
  sleep_policy_.OnWake(last_activity_, now);
  schedule.Restart(0, now);  // What woke it can wait for company.
}

void Leader::DrainEachRing() {
  bool news = false;
  rings_.Visit([&](ThreadId id) {
    Task* task = Find(id);
    if (task == nullptr) return false;
    LeaderTask& thread = AsLeading(*task);
    if (thread.Drain()) {
      news = true;
      Expect(thread.tracee().tid());
    }
    return thread.has_active_ring();
  });
  if (news) last_activity_ = Clock::now();
}

// The call must not overtake outputs that were held before it, so they get no later batch.
void Leader::CloseBatch() {
  outputs_.DrainRings();
  outputs_.AssignBatches([this] { return link_.DemandForOutputs(); });
}

std::vector<std::pair<pid_t, pid_t>> Leader::ListProcesses() const {
  std::map<pid_t, pid_t> processes;
  for (const auto& [id, task] : tasks()) {
    if (task->has_space()) processes.try_emplace(task->process().pid, task->tracee().tid());
  }
  return {processes.begin(), processes.end()};
}

bool Leader::Finished() {
  if (!tasks().empty()) return false;
  if (!last_batch_) last_batch_ = link_.Demand();
  return lockstep_.released() >= *last_batch_ && !link_.AwaitsStragglers();
}

bool Leader::Watch() {
  const Clock::time_point now = Clock::now();
  const Clock::duration pause = 4 * PauseBetweenPasses();
  if (now - last_watch_ < (watching_ ? std::max<Clock::duration>(pause, kWatchInterval) : pause))
    return true;
  last_watch_ = now;
  bool watching = repairs_.pending() || outputs_.outbox().polls();
  std::string starvation;
  for (const auto& [id, task] : tasks()) {
    LeaderTask& thread = AsLeading(*task);
    watching |= thread.Watch(now);
    if (starvation.empty()) starvation = thread.watchdog().LongStarvation(now);
    // The kernel says nothing of a main thread that ends before the others.
    if (!thread.may_leave() || !thread.has_space() || thread.tracee().tid() != thread.process().pid)
      continue;
    watching = true;
    if (StatusField(thread.tracee().tid(), "State").starts_with('Z')) thread.LeaveSpace();
  }
  const absl::Status going =
      stuck_watch_.Look({starvation, link_.verified(), link_.open_batch(), RequestsToEnd()}, now);
  if (!going.ok()) Fail(std::string(going.message()));
  return watching_ = watching;
}

void Leader::OnDeath(Task& task, int status) {
  AsLeading(task).Drain();
  if (task.tracee().tid() != task.process().pid) {
    // A thread that was killed keeps its place until its whole process is gone.
    if (AsLeading(task).may_leave()) Remove(task);
    return;
  }
  if (task.process().pid == first_pid_ && !first_status_) {
    first_status_ = status;
    if (status == 0 && tasks().size() > task.process().threads.size())
      Reach(Feature::Milestone::kForked);
  }
  if (!launched_) {
    Fail(WIFEXITED(status) ? absl::StrCat("cannot put the program under a seccomp filter: ",
                                          strerror(WEXITSTATUS(status)))
                           : "the program was killed before it started");
  }
  const bool followers_have_it = !AsLeading(task).scope().stand_in();
  wire::Event event;
  wire::Killed& killed = *event.mutable_killed();
  for (Task* thread : std::vector(task.process().threads)) {
    if (!AsLeading(*thread).exiting()) killed.add_threads(static_cast<uint64_t>(thread->id()));
    if (HasTurn(*thread)) killed.set_ticket(thread->turn().page->serving.load());
    if (const auto time = thread->mode().time_of_death()) killed.set_clock_time(*time);
    Remove(*thread);
  }
  if (!killed.threads().empty() && followers_have_it) link_.Add(ThreadId::kRun, std::move(event));
}

void Leader::OnExec(Task& task) {
  if (!std::exchange(launched_, true)) Reach(Feature::Milestone::kStarted);
  for (Task* thread : std::vector(task.process().threads)) {
    if (thread != &task) Remove(*thread);
  }
}

void Leader::OnJobStop(Task& task, int signal) {
  if (task.tracee().tid() != first_pid_) return;
  ForwardSignals();
  forwarder_.OnJobStop(first_pid_, signal);
}

void Leader::ForwardSignals() {
  forwarder_.Collect([this](pid_t sender) { return IsTraced(sender); });
  if (forwarder_.empty()) return;
  for (const siginfo_t& info : forwarder_.TakeDue(outputs_.has_clients(), last_activity_)) {
    for (const auto& [id, task] : tasks()) {
      const pid_t pid = task->process().pid;
      // Once the first process has ended, a daemon that it left stands in for it.
      if (task->process().threads.front() == task.get() &&
          (first_status_ ? StatusField(pid, "PPid") == absl::StrCat(getpid())
                         : pid == first_pid_)) {
        ForwardSignal(pid, info);
      }
    }
  }
}

void Leader::OnLaunchFailure(int error) {
  report_.set_exit_status(error == ENOENT ? kExitNotFound : kExitNotExecutable);
  const char* hint = error == ENOENT ? "\nIf the file exists, its interpreter does not." : "";
  if (error == ENOEXEC || error == EFAULT || error == ELIBBAD) {
    hint = "\nIt or its interpreter is truncated, damaged or made for another processor.";
  }
  Fail(absl::StrCat("cannot execute ", Escape(options_.path), ": ", strerror(error), ".", hint));
}

void Leader::Explain(const wire::Hello& hello, wire::Mismatch& mismatch) {
  LeaderExplainer{*this, settings_, inputs_, outputs_.journal(), outputs_.files().exempt}.Explain(
      hello, mismatch);
  for (const auto& feature : features_) feature->Explain(*mismatch.mutable_divergence());
}

void Leader::OnFinding(const std::shared_ptr<Finding>& finding) {
  for (const auto& feature : features_) feature->OnFinding(finding);
}

void Leader::Reach(Feature::Milestone milestone) {
  for (const auto& feature : features_) feature->OnMilestone(milestone);
}

Report Leader::ReportSoFar() {
  Report report;
  ledger_.Finish(report);
  link_.Show(report);
  return report;
}

void Leader::Halt() {
  for (const auto& [id, task] : tasks()) task->tracee().Interrupt();
  outputs_.OnHalt();
  link_.AwaitVotes();
  for (const auto& feature : features_) feature->OnHalt(outputs_.files().boundary);
}

void Leader::SettleFiles(bool diverged) {
  const std::string folder = diverged ? link_.divergence()->evidence() : "";
  for (wire::UnverifiedFile& file :
       outputs_.journal().Conclude(link_.verified(), diverged, folder)) {
    LogError(Describe(file), {{"event", file.undone() ? "file_restored" : "file_not_restored"},
                              {"path", Escape(file.path())}});
    if (diverged) unverified_files_.push_back(std::move(file));
  }
}

void Leader::Conclude(bool failed) {
  const bool halted = failed || link_.halt();
  if (halted) SettleFiles(/*diverged=*/link_.halt() == Report::DIVERGED);
  const uint64_t requests = RequestsToEnd();
  outputs_.outbox().Finish(link_.verified(), halted, [requests](Clock::duration stalled) {
    return RequestsToEnd() == requests && (requests == 0 || stalled < kPatienceOnceToldToEnd);
  });
  if (const std::optional<Report::Outcome> halt = link_.halt(); halt && !failed) {
    report_.set_outcome(*halt);
    report_.set_exit_status(*halt == Report::DIVERGED ? kExitDiverged : kExitFollowersLost);
  } else if (halted) {
    report_.set_error(failure().value_or(""));
    LogError(report_.error());
  } else if (!outputs_.outbox().loss().empty() && first_status_.value_or(0) == 0) {
    // The program knows nothing of that, and its status would tell the caller that all is well.
    report_.set_error(outputs_.outbox().loss());
  } else {
    const int status = first_status_.value_or(0);
    report_.set_outcome(WIFEXITED(status) ? Report::EXITED : Report::SIGNALED);
    report_.set_exit_status(WIFEXITED(status) ? WEXITSTATUS(status)
                                              : kExitSignalBase + WTERMSIG(status));
  }
}

}  // namespace mvx
