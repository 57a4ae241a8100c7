#include "follower/follower.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agents/abi/turn.h"
#include "base/log.h"
#include "base/status.h"
#include "follower/parallel/thread.h"
#include "follower/partial/replica.h"
#include "follower/shm/shared_memory.h"
#include "follower/task/task.h"
#include "kernel/cpu.h"
#include "kernel/launch.h"
#include "kernel/sandbox.h"
#include "monitor/explain/explain.h"
#include "proto/parse.h"
#include "proto/run_name.h"
#include "proto/version.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;

constexpr auto kGreetingPatience = std::chrono::seconds(30);
// A verdict that nobody waits for costs the leader as much as one that it needs.
constexpr auto kLazyVerdictInterval = milliseconds(50);
constexpr auto kBusyNap = milliseconds(2);
// A leader that was killed looks like one that is cut off, and its variant should not stay for
// long.
constexpr uint64_t kMaxResumePatienceMs = 20'000;

FollowerTask& AsFollowing(Task& task) { return static_cast<FollowerTask&>(task); }

bool IsCodeWindow(uint64_t address) {
  return kCodeWindows.Contains(address) && address % kWindowSize == 0;
}

bool MakesSense(const wire::Hello& hello) {
  return IsCodeWindow(hello.leader_window()) && IsCodeWindow(hello.own_window()) &&
         hello.data_shift() <= kMaxDataShift && hello.data_shift() % kWindowSize == 0 &&
         hello.agent_offset() <= Zone::kMaxOffset / 2 && hello.agent_offset() % kPageSize == 0;
}

}  // namespace

FollowOutcome FollowRun(std::unique_ptr<Channel> leader, FileCache& cache, RunHost host) {
  absl::StatusOr<std::unique_ptr<Bell>> bell = Bell::Create();
  if (!bell.ok()) return {bell.status(), std::nullopt};
  return Follower(*std::move(bell), std::move(leader), cache, std::move(host)).Run();
}

Follower::Follower(std::unique_ptr<Bell> bell, std::unique_ptr<Channel> leader, FileCache& cache,
                   RunHost host)
    : Monitor(std::move(bell)),
      fetcher_(files(), cache, [this](const std::string& sha256) { Request(sha256); }),
      shared_memory_(MakeFollowerSharedMemory()),
      on_greeting_(host.on_greeting),
      on_divergence_(host.on_divergence),
      leader_(this->bell(), std::move(leader), std::move(host)) {}

FollowOutcome Follower::Run() {
  for (const Clock::time_point began = Clock::now();;) {
    const uint32_t count = bell().Count();
    Receive();
    // The variant rests while the line is cut, as nobody could be told of a divergence.
    if (running() && leader_.is_cut()) {
      bell().Wait(count, RunPage::kNapping, kLazyVerdictInterval);
      continue;
    }
    Reap();
    SyncStreams();
    if (running()) Fiber::RunReady();
    if (!started_ && Clock::now() - began > kGreetingPatience)
      Fail("the leader never began its run");
    if (!running()) break;
    const uint64_t verified = SyncStreams();
    const Clock::duration heartbeat = std::clamp<Clock::duration>(
        milliseconds(std::min<uint64_t>(hello_.timeout_ms(), 1'000'000)) / 5, kBusyNap,
        std::chrono::seconds(2));
    const Clock::duration since = Clock::now() - last_verdict_;
    const bool news = verified > acknowledged_;
    if (started_ && (since >= heartbeat ||
                     (news && (acknowledged_ < prompt_ || since >= kLazyVerdictInterval)))) {
      Acknowledge(verified);
    }
    const bool awaited =
        verified < demanded_ ||
        std::ranges::any_of(
            tasks(),
            [](const auto& task) { return AsFollowing(*task.second).stream().awaits_monitor(); });
    const Clock::duration nap = awaited                               ? kBusyNap
                                : acknowledged_ < streams_.received() ? kLazyVerdictInterval
                                                                      : heartbeat;
    bell().Wait(count, RunPage::kNapping, std::min(nap, heartbeat));
  }

  FollowOutcome outcome;
  wire::FollowerMessage last;
  if (mismatch_) {
    outcome.divergence = mismatch_->divergence();
    // What was verified before the divergence may still leave.
    Acknowledge(SyncStreams());
    *last.mutable_mismatch() = *std::move(mismatch_);
  } else if (failure()) {
    last.set_failure(Printable(*failure()));
    outcome.status = absl::InternalError(last.failure());
  } else {
    outcome.status = ended_.value_or(absl::OkStatus());
  }
  if (last.kind_case() != wire::FollowerMessage::KIND_NOT_SET) Send(last);
  run_stream_ = nullptr;
  KillAll();
  if (outcome.divergence && on_divergence_) on_divergence_(*outcome.divergence);
  if (outcome.divergence && leader_.may_resume()) Insist(last);
  leader_.Close(absl::Seconds(5));
  return outcome;
}

// The connection may have been dead already, and a leader that hears nothing takes the divergence
// for a loss.
void Follower::Insist(const wire::FollowerMessage& mismatch) {
  // After this much silence the leader has given up.
  const milliseconds timeout(std::min<uint64_t>(hello_.timeout_ms(), INT32_MAX));
  for (Clock::time_point sent = Clock::now(); Clock::now() - sent < timeout;) {
    const uint32_t count = bell().Count();
    for (const LeaderLine::Incoming& incoming : leader_.Receive()) {
      if (std::holds_alternative<absl::Status>(incoming)) return;
      if (std::holds_alternative<LeaderLine::Resumed>(incoming)) {
        SayWhatHasArrived();
        Send(mismatch);
        sent = Clock::now();
      }
      wire::LeaderMessage message;
      const auto* bytes = std::get_if<std::string>(&incoming);
      if (bytes != nullptr && ParseUntrusted(*bytes, message) && message.has_goodbye()) return;
    }
    bell().Wait(count, RunPage::kNapping, kLazyVerdictInterval);
  }
}

void Follower::Send(const wire::FollowerMessage& message) {
  leader_.Send(std::make_shared<const std::string>(message.SerializeAsString()));
}

void Follower::Request(const std::string& sha256) {
  wire::FollowerMessage message;
  message.set_file_request(sha256);
  Send(message);
}

void Follower::Acknowledge(uint64_t verified) {
  wire::FollowerMessage message;
  message.mutable_verdict()->set_verified(acknowledged_ = verified);
  Send(message);
  last_verdict_ = Clock::now();
}

void Follower::Receive() {
  for (LeaderLine::Incoming& incoming : leader_.Receive()) {
    if (!running()) return;
    if (auto* bytes = std::get_if<std::string>(&incoming)) {
      wire::LeaderMessage message;
      ParseUntrusted(std::exchange(*bytes, {}), message);
      if (const absl::Status taken = Handle(message); !taken.ok())
        Fail(std::string(taken.message()));
    } else if (const auto* reason = std::get_if<absl::Status>(&incoming)) {
      ended_ = reason->ok() ? absl::UnavailableError("the leader closed the connection") : *reason;
    } else if (std::holds_alternative<LeaderLine::Resumed>(incoming)) {
      Resume();
    } else {
      draining_ = true;
      AskToLeave();
    }
  }
}

void Follower::SayWhatHasArrived() {
  wire::FollowerMessage message;
  message.mutable_resumed()->set_received(streams_.received());
  Send(message);
  Acknowledge(acknowledged_);
}

// Says again all that may have been lost.
void Follower::Resume() {
  SayWhatHasArrived();
  fetcher_.RequestAgain();
  AskToLeave();
}

void Follower::AskToLeave() {
  if (!draining_ || !started_ || !hello_.resumes()) return;
  wire::FollowerMessage message;
  message.mutable_leaving();
  Send(message);
}

absl::Status Follower::Handle(wire::LeaderMessage& message) {
  if (message.has_goodbye()) return *(ended_ = absl::OkStatus());
  if (message.has_stay() && draining_) {
    LogWarning(absl::StrCat("run ", getpid(), " goes on until its leader ends it, as that needs ",
                            message.stay().min_followers(), " (--min-followers)."),
               {{"event", "run_stays"}});
    return absl::OkStatus();
  }
  if (message.has_hello() && !started_) return Start(message.hello());
  if (message.has_batch() && started_ && message.batch().sequence() == streams_.received() + 1)
    return Distribute(*message.mutable_batch());
  if (message.has_file() && fetcher_.Awaits(message.file().sha256()))
    return fetcher_.Store(message.file());
  return absl::DataLossError("the leader sent a message that is damaged or out of order");
}

absl::Status Follower::Start(const wire::Hello& hello) {
  const std::string name = ToRunName(hello.name());
  NameRunInLog(name, /*in_text=*/false);
  if (on_greeting_) on_greeting_(name);
  wire::FollowerMessage message;
  wire::Welcome& welcome = *message.mutable_welcome();
  welcome.set_protocol_version(kProtocolVersion);
  if (hello.protocol_version() != kProtocolVersion) {
    Send(message);
    return absl::FailedPreconditionError(
        absl::StrCat("the leader speaks protocol version ", hello.protocol_version(),
                     ", and this follower version ", kProtocolVersion,
                     ".\nInstall the same release of mvx on both hosts."));
  }
  if (!MakesSense(hello))
    return absl::InvalidArgumentError("the leader asked for an impossible layout");
  MVX_ASSIGN_OR_RETURN(const CpuModel cpu, CpuModel::Local());
  hello_ = hello;
  MVX_RETURN_IF_ERROR(Place(LayoutOf(hello), hello.agent_offset()));
  RaiseOwnDescriptorLimit();
  MVX_RETURN_IF_ERROR(BeginProcess(ThreadId::kFirst));
  run_stream_ = std::make_unique<Fiber>([this] { FollowRunStream(); });

  welcome.mutable_cpu()->Add(cpu.words().begin(), cpu.words().end());
  welcome.set_faults_on_cpuid(CanFaultOnCpuid());
  welcome.set_takes_repeats(true);
  welcome.set_takes_send_limits(true);
  if (hello.resumes()) {
    const milliseconds patience(std::min(hello.timeout_ms() / 4 * 3, kMaxResumePatienceMs));
    welcome.set_resume_token(leader_.AllowResuming(patience));
  }
  Send(message);
  started_ = true;
  AskToLeave();
  last_verdict_ = Clock::now();
  return absl::OkStatus();
}

absl::Status Follower::BeginProcess(ThreadId id) {
  MVX_ASSIGN_OR_RETURN(
      const pid_t pid,
      StartSandbox(zone().agent,
                   BuildCallFilter(hello_.uses_agent() || hello_.parallel() ? AgentSites()
                                                                            : FilterRules())));
  AddThread(id, pid).BeginFirst();
  return absl::OkStatus();
}

FollowerTask& Follower::AddThread(ThreadId id, pid_t tid) {
  auto task = std::make_unique<FollowerTask>(*this, *this, hello_, streams_.Of(id), id, tid);
  if (hello_.parallel()) task->set_mode(FollowInParallel(*task));
  if (hello_.has_partial()) task->set_scope(std::make_unique<Replica>(*task));
  return AsFollowing(Adopt(std::move(task)));
}

absl::Status Follower::Distribute(wire::Batch& batch) {
  if (batch.urgent()) demanded_ = batch.sequence();
  // After a lone batch the leader naps once more. A later verdict would wake it from its sleep.
  const Clock::time_point now = Clock::now();
  const bool lone = now - std::exchange(last_batch_, now) >= kLazyVerdictInterval;
  if (batch.urgent() || lone) prompt_ = batch.sequence();
  return streams_.Add(batch, hello_.max_lag(), tasks().size(), [this](ThreadId id) {
    if (Task* task = Find(id)) task->Wake();
  });
}

// Returns the last batch of which nothing is left.
uint64_t Follower::SyncStreams() {
  // Agents must know this before they are fed, or they would finish without a word.
  RunPage& page = bell().page();
  if (acknowledged_ < prompt_) page.wants_progress = 1;
  const auto [verified, starved] = streams_.Sync();
  const bool wants_progress = starved || verified < prompt_;
  // An agent may have run out just before it could see this, so look once more.
  if (page.wants_progress.exchange(wants_progress) == 0 && wants_progress) bell().Ring();
  const Clock::time_point now = Clock::now();
  for (const auto& [id, task] : tasks()) AsFollowing(*task).Watch(now);
  return verified;
}

void Follower::OnDivergence(wire::Mismatch mismatch) {
  if (running()) mismatch_ = std::move(mismatch);
}

void Follower::OnTurnGroup(const std::shared_ptr<TurnGroup>& group) {
  if (turns_.size() > 2 * tasks().size() + 16) {
    absl::erase_if(turns_, [](const auto& entry) { return entry.second.expired(); });
  }
  turns_[group->id] = group;
}

// Each of these events waits only for events that the leader published before it.
void Follower::FollowRunStream() {
  for (Stream& stream = streams_.Of(ThreadId::kRun);; stream.Pop()) {
    Fiber::Until([&] { return !stream.empty(); });
    const wire::Event* event = stream.event();
    if (event != nullptr && event->has_killed()) {
      Kill(event->killed());
    } else if (event != nullptr && event->has_skipped_turn()) {
      SkipTurn(event->skipped_turn());
    } else if (event != nullptr && hello_.has_partial() &&
               IsUnused(ThreadId{event->partial().birth()})) {
      const absl::Status begun = BeginProcess(ThreadId{event->partial().birth()});
      if (!begun.ok()) return Fail(std::string(begun.message()));
    } else {
      return Fail("the leader sent an event that belongs to no thread");
    }
  }
}

void Follower::Kill(const wire::Killed& killed) {
  const auto for_all = [&](const auto& test) {
    return std::ranges::all_of(killed.threads(), [&](uint64_t id) { return test(ThreadId{id}); });
  };
  if (killed.threads().empty()) return;
  const ThreadId first_id{killed.threads(0)};
  // A thread that was killed as it ended on its own is not listed, and has events left too.
  Fiber::Until([&] {
    return for_all([this](ThreadId id) { return tasks().contains(id); }) &&
           std::ranges::all_of(tasks().at(first_id)->process().threads,
                               [](Task* thread) { return AsFollowing(*thread).stream().empty(); });
  });
  const bool shares_memory = tasks().at(first_id)->SharesWithOtherProcess();
  if (shares_memory && killed.has_ticket())
    AwaitTicket(tasks().at(first_id)->turn().page, killed.ticket());
  const Task* first = Find(first_id);
  if (first == nullptr) return Fail("the leader ended a thread twice");
  for (Task* thread : first->process().threads) {
    thread->End();
    AsFollowing(*thread).state().doomed = true;
    if (shares_memory) AsFollowing(*thread).DoExitDuties();
  }
  kill(first->process().pid, SIGKILL);
  Fiber::Until([&] { return for_all([this](ThreadId id) { return !tasks().contains(id); }); });
}

void Follower::SkipTurn(const wire::SkippedTurn& skipped) {
  const std::shared_ptr<TurnGroup> group = turns_[skipped.turn_group()].lock();
  if (group == nullptr) return;
  if (skipped.has_clock()) return SkipClock(group, skipped, bell().page());
  AwaitTicket(group->page, skipped.ticket());
  // A thread that was killed just after it announced a yield has passed the turn on here.
  if (group->page->serving.load() == skipped.ticket()) PassTurn(*group->page, bell().page());
}

void Follower::Forget(Task& task) {
  const ThreadId id = task.id();
  Remove(task);
  if (!streams_.Remove(id)) Fail("the leader sent events for a thread that has ended");
}

void Follower::OnDeath(Task& task, int status) {
  if (!AsFollowing(task).state().doomed) {
    Fail(WIFSIGNALED(status)
             ? absl::StrCat("its variant was killed by ", SignalName(WTERMSIG(status)),
                            ".\nLook for a lack of memory on that host.")
             : absl::StrCat("cannot set up the sandbox: ", strerror(WEXITSTATUS(status))));
  }
  Forget(task);
}

void Follower::OnExec(Task& task) {
  for (Task* thread : std::vector(task.process().threads)) {
    if (thread != &task) Forget(*thread);
  }
}

}  // namespace mvx
