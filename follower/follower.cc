#include "follower/follower.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "follower/parallel/thread.h"
#include "follower/partial/replica.h"
#include "follower/shm/shared_memory.h"
#include "follower/task/task.h"
#include "kernel/cpu.h"
#include "kernel/launch.h"
#include "kernel/sandbox.h"
#include "monitor/explain/core.h"
#include "monitor/explain/explain.h"
#include "proto/join.h"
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
constexpr size_t kMaxDismissal = 500;
// A leader that was killed looks like one that is cut off, and its variant should not stay for
// long.
constexpr uint64_t kMaxResumePatienceMs = 20'000;

bool HasSoundWindows(const wire::Hello& hello) {
  const Range leaders = Span(hello.leader_window(), kWindowSize);
  const Range own = Span(hello.own_window(), kWindowSize);
  return kCodeWindows.Contains(leaders.start) && leaders.start % kWindowSize == 0 &&
         kCodeWindows.Contains(own.start) && own.end <= kCodeWindows.end &&
         own.start % kImageAlignment == 0 && hello.page_slide() < kImageAlignment &&
         hello.page_slide() % kPageSize == 0 &&
         (!own.Overlaps(leaders) || (own.start == leaders.start && hello.page_slide() == 0));
}

bool MakesSense(const wire::Hello& hello) {
  return HasSoundWindows(hello) && hello.data_shift() <= kMaxDataShift &&
         hello.data_shift() % kWindowSize == 0 && hello.agent_offset() <= Zone::kMaxOffset / 2 &&
         hello.agent_offset() % kPageSize == 0 &&
         (hello.joins_at() == 0 || (!hello.has_partial() && hello.joins_at() < UINT64_MAX / 2));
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
      leader_(this->bell(), std::move(leader), std::move(host)),
      source_(clone_parts_, [this] { return run_stream_.resting(); }) {}

FollowOutcome Follower::Run() {
  for (const Clock::time_point began = Clock::now();;) {
    const uint32_t count = bell().Count();
    Receive();
    if (leader_.is_cut()) OnCut();
    // The variant rests while the line is cut, as nobody could be told of a divergence.
    if (running() && leader_.is_cut()) {
      bell().Wait(count, RunPage::kNapping, kLazyVerdictInterval);
      continue;
    }
    Reap();
    SyncStreams();
    source_.Serve();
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
    const bool awaited = verified < demanded_ || source_.busy() ||
                         std::ranges::any_of(
                             streams_.busy(),
                             [this](ThreadId id) {
                               return Find(id) != nullptr && streams_.Of(id).awaits_monitor();
                             });
    const Clock::duration nap = awaited                               ? kBusyNap
                                : acknowledged_ < streams_.received() ? kLazyVerdictInterval
                                                                      : heartbeat;
    Wait(count, RunPage::kNapping, std::min(nap, heartbeat));
  }

  FollowOutcome outcome;
  wire::FollowerMessage last;
  if (mismatch_) {
    outcome.divergence = mismatch_->divergence();
    // What was verified before the divergence may still leave.
    Acknowledge(SyncStreams());
    mismatch_->set_offers_core(hello_.wants_core());
    *last.mutable_mismatch() = *std::move(mismatch_);
  } else if (failure()) {
    last.set_failure(Printable(*failure()));
    outcome.status = absl::InternalError(last.failure());
  } else {
    outcome.status = ended_.value_or(absl::OkStatus());
    outcome.dismissal = dismissal_;
  }
  if (last.kind_case() != wire::FollowerMessage::KIND_NOT_SET) Send(last);
  run_stream_.Stop();
  source_.Stop();
  if (joiner_) joiner_->Stop();
  if (!last.mismatch().offers_core()) KillAll();
  if (outcome.divergence && on_divergence_) on_divergence_(*outcome.divergence);
  if (last.mismatch().offers_core()) {
    OfferCore(last);
    KillAll();
  } else if (outcome.divergence && leader_.may_resume()) {
    Insist(last);
  }
  leader_.Close(absl::Seconds(5));
  return outcome;
}

// The connection may have been dead already, and a leader that hears nothing takes the divergence
// for a loss.
std::optional<uint64_t> Follower::Insist(const wire::FollowerMessage& mismatch) {
  // After this much silence the leader has given up, unless it is writing a core of its own.
  const milliseconds timeout = milliseconds(std::min<uint64_t>(hello_.timeout_ms(), INT32_MAX)) +
                               std::chrono::minutes(hello_.wants_core() ? 5 : 0);
  std::optional<uint64_t> credit;
  for (Clock::time_point sent = Clock::now(); Clock::now() - sent < timeout;) {
    const uint32_t count = bell().Count();
    for (const LeaderLine::Incoming& incoming : leader_.Receive()) {
      if (std::holds_alternative<absl::Status>(incoming)) return std::nullopt;
      if (std::holds_alternative<LeaderLine::Resumed>(incoming)) {
        SayWhatHasArrived();
        Send(mismatch);
        sent = Clock::now();
      }
      wire::LeaderMessage message;
      if (const auto* bytes = std::get_if<std::string>(&incoming)) ParseUntrusted(*bytes, message);
      if (message.has_goodbye()) return std::nullopt;
      if (message.has_core_credit()) credit = message.core_credit();
    }
    if (credit) return credit;
    bell().Wait(count, RunPage::kNapping, kLazyVerdictInterval);
  }
  return std::nullopt;
}

void Follower::OfferCore(const wire::FollowerMessage& mismatch) {
  std::optional<uint64_t> taken = Insist(mismatch);
  if (!taken) return;
  uint64_t sent = 0;
  const auto emit = [&](wire::CorePiece piece) {
    while (taken && sent - *taken >= kPiecesInFlight) taken = Insist(mismatch);
    if (!taken) return absl::CancelledError("the leader wants no more");
    wire::FollowerMessage message;
    *message.mutable_core_piece() = std::move(piece);
    Send(message);
    ++sent;
    return absl::OkStatus();
  };
  const absl::Status written = WriteCore(
      *tasks().at(ThreadId{mismatch.mismatch().thread()}),
      [](Task& thread) { return AsFollowing(thread).state().exit_duties.tid; }, emit);
  wire::CorePiece failure;
  failure.set_failure(Printable(std::string(written.message())));
  if (!written.ok()) emit(failure).IgnoreError();
  // Closing gives a slow connection little time for what is on its way.
  while (taken) taken = Insist(mismatch);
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
  last_verdict_ = Clock::now();
  if (joiner_ && !joiner_->done()) return joiner_->SayProgress();
  wire::FollowerMessage message;
  message.mutable_verdict()->set_verified(acknowledged_ = verified);
  message.mutable_verdict()->set_missed(missed_);
  message.mutable_verdict()->set_residue(residue_);
  Send(message);
}

// The leader gives up a join when either of its connections is cut.
void Follower::OnCut() {
  source_.Order({});
  source_.Serve();
  if (is_joining()) ended_ = absl::UnavailableError("the connection was cut while it was joining");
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
  source_.Order({});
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
  if (message.has_goodbye()) {
    dismissal_ = message.goodbye().reason().substr(0, kMaxDismissal);
    return *(ended_ = absl::OkStatus());
  }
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
  if (message.has_piece() && joiner_) return joiner_->Take(*message.mutable_piece());
  if ((message.has_clone() || message.has_credit()) && started_ && !is_joining() &&
      !hello_.has_partial()) {
    if (message.has_clone()) source_.Order(message.clone());
    if (message.has_credit()) source_.Credit(message.credit());
    return absl::OkStatus();
  }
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
  RaiseOwnDescriptorLimit();
  if (hello.joins_at() == 0) {
    MVX_RETURN_IF_ERROR(BeginProcess(ThreadId::kFirst));
    FollowRunStream();
  } else {
    streams_.BeginAt(hello.joins_at());
    joiner_.emplace(clone_parts_, std::bind_front(&Follower::StartProcess, this),
                    [this] { FollowRunStream(); });
  }

  welcome.mutable_cpu()->Add(cpu.words().begin(), cpu.words().end());
  welcome.set_faults_on_cpuid(CanFaultOnCpuid());
  welcome.set_takes_repeats(true);
  welcome.set_takes_send_limits(true);
  welcome.set_clones(true);
  welcome.set_takes_revisions(true);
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

void Follower::FollowRunStream() {
  std::function<absl::Status(ThreadId)> begin_replica;
  if (hello_.has_partial()) begin_replica = std::bind_front(&Follower::BeginProcess, this);
  run_stream_.Start(streams_.Of(ThreadId::kRun), std::move(begin_replica));
}

absl::Status Follower::BeginProcess(ThreadId id) {
  MVX_ASSIGN_OR_RETURN(FollowerTask * task, StartProcess(id));
  task->BeginFirst();
  return absl::OkStatus();
}

absl::StatusOr<FollowerTask*> Follower::StartProcess(ThreadId id) {
  // A joiner's agent is known only by now.
  if (agent_file() < 0) MVX_RETURN_IF_ERROR(Place(LayoutOf(hello_), hello_.agent_offset()));
  FilterRules rules = hello_.uses_agent() || hello_.parallel() ? AgentSites() : FilterRules();
  rules.local_calls = true;
  MVX_ASSIGN_OR_RETURN(const pid_t pid, StartSandbox(zone().agent, BuildCallFilter(rules)));
  return &AddThread(id, pid);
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
  return streams_.Add(batch, hello_.max_lag(), tasks().size());
}

// Returns the last batch of which nothing is left.
uint64_t Follower::SyncStreams() {
  if (is_joining()) return 0;
  // Agents must know this before they are fed, or they would finish without a word.
  RunPage& page = bell().page();
  if (acknowledged_ < prompt_) page.wants_progress = 1;
  const auto [verified, starved, grew] = streams_.Sync();
  const bool wants_progress = starved || verified < prompt_;
  // An agent may have run out just before it could see this, so look once more.
  if ((page.wants_progress.exchange(wants_progress) == 0 && wants_progress) || grew) bell().Ring();
  const Clock::time_point now = Clock::now();
  for (const ThreadId id : streams_.busy()) {
    if (Task* task = Find(id)) AsFollowing(*task).Watch(now);
  }
  return verified;
}

void Follower::OnDivergence(wire::Mismatch mismatch) {
  if (running()) mismatch_ = std::move(mismatch);
}

void Follower::OnMissedMeeting(uint64_t batch, bool for_residue) {
  missed_ = std::max(missed_, batch);
  if (for_residue) residue_ = std::max(residue_, batch);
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
