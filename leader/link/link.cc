#include "leader/link/link.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "leader/link/recorder.h"
#include "proto/parse.h"
#include "proto/version.h"

namespace mvx {

namespace {

constexpr uint64_t kBatchSize = uint64_t{512} << 10;
// What an event costs a follower beside its bytes.
constexpr uint64_t kChunkOverhead = 16;
constexpr size_t kMaxComplaint = 2000;

void MarkLost(FollowerReport& follower, const std::string& cause) {
  follower.set_state(FollowerReport::LOST);
  follower.set_lost_at_unix_ns(absl::ToUnixNanos(absl::Now()));
  follower.set_loss_reason(cause.substr(0, cause.find('\n')));
}

void SayGoodbye(Line& line) {
  wire::LeaderMessage message;
  message.mutable_goodbye();
  line.Send(Serialize(message));
  line.Close(absl::Milliseconds(20));
}

}  // namespace

Link::Link(Bell& bell, FileTable& files, const RunLedger& ledger, const LinkOptions& options,
           std::vector<FollowerLink> links, Explainer explain)
    : bell_(bell),
      files_(files),
      ledger_(ledger),
      options_(options),
      timeout_(absl::ToChronoNanoseconds(options.follower_timeout)),
      explain_(std::move(explain)) {
  for (FollowerLink& link : links) {
    Follower& follower = followers_.emplace_back();
    follower.report.set_address(link.address);
    follower.report.set_transport("grpc");
    if (link.channel == nullptr) {
      MarkLost(follower.report, "it could not be used at the start");
      continue;
    }
    follower.line = std::make_unique<Line>(bell, std::move(link));
    follower.report.set_transport(follower.line->transport());
    follower.report.set_state(FollowerReport::CHECKING);
  }
}

absl::StatusOr<Link::Agreement> Link::Greet(const std::vector<wire::Hello>& hellos, Agreement own) {
  for (size_t i = 0; i < followers_.size(); ++i) {
    wire::LeaderMessage message;
    *message.mutable_hello() = hellos[i];
    if (followers_[i].line != nullptr) followers_[i].line->Send(Serialize(message));
  }
  for (;;) {
    const uint32_t count = bell_.Count();
    Receive();
    if (halt_) return absl::UnavailableError(error_);
    if (std::ranges::all_of(followers_,
                            [](const Follower& f) { return f.line == nullptr || f.welcome; }))
      break;
    bell_.Wait(count, RunPage::kAsleep, patience());
  }
  for (const Follower& follower : followers_) {
    if (follower.line == nullptr) continue;
    const wire::Welcome& welcome = follower.welcome.value();
    follower.line->AllowResuming(welcome.resume_token());
    const std::string name = absl::StrCat("follower ", follower.report.address());
    const absl::StatusOr<CpuModel> cpu =
        CpuModel::FromWords({welcome.cpu().data(), static_cast<size_t>(welcome.cpu_size())});
    if (!cpu.ok())
      return absl::InvalidArgumentError(absl::StrCat(name, ": ", cpu.status().message()));
    if (const std::vector<std::string> missing = cpu->MissingBaseline(); !missing.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the processor of ", name, " lacks ", absl::StrJoin(missing, ", "),
                       ", which every x86-64 program may use.\nUse another host, or unset "
                       "MVX_HIDE_CPU_FEATURES there."));
    }
    if (const std::vector<std::string> lost = own.cpu.Intersect(*cpu); !lost.empty()) {
      LogInfo(absl::StrCat(name, " lacks ", absl::StrJoin(lost, ", "),
                           ", so no variant is offered that."));
    }
    own.faults_on_cpuid &= welcome.faults_on_cpuid();
    own.takes_send_limits &= welcome.takes_send_limits();
    LogInfo(absl::StrCat(name, " has joined over ", follower.report.transport(), "."));
  }
  started_ = true;
  // A recording keeps the records whole, so that every reader can take them as they are.
  if (options_.recorder != nullptr) {
    options_.recorder->Begin(hellos.front(), own.cpu);
  } else if (std::ranges::all_of(followers_, [](const Follower& follower) {
               return follower.line == nullptr || follower.welcome.value().takes_repeats();
             })) {
    repeats_ = std::make_unique<RepeatRemover>();
  }
  Publish();
  WarnIfUnprotected();
  return own;
}

wire::Chunk& Link::NewChunk(ThreadId thread, size_t size, uint64_t cpu_ms) {
  // A call's result may be as large as a whole message, so a large chunk starts a new batch.
  if (size > kBatchSize && !open_.chunks().empty()) {
    const bool urgent = open_.urgent();
    Send();
    open_.set_urgent(urgent);
  }
  if (open_.chunks().empty()) opened_at_ = Clock::now();
  open_size_ += size + kChunkOverhead;
  wire::Chunk& chunk = *open_.add_chunks();
  chunk.set_thread(static_cast<uint64_t>(thread));
  chunk.set_cpu_ms(cpu_ms);
  return chunk;
}

void Link::Add(ThreadId thread, wire::Event event, uint64_t cpu_ms) {
  *NewChunk(thread, event.ByteSizeLong(), cpu_ms).mutable_event() = std::move(event);
  schedule_.NoteCall();
  ++events_;
}

void Link::AddRecords(ThreadId thread, std::string records, uint64_t count, uint64_t cpu_ms) {
  wire::Chunk& chunk = NewChunk(thread, records.size(), cpu_ms);
  chunk.set_records(std::move(records));
  if (repeats_ != nullptr) repeats_->Shorten(chunk);
  events_ += count;
}

uint64_t Link::Demand() {
  open_.set_urgent(true);
  return open_batch();
}

uint64_t Link::DemandForOutputs() {
  has_outputs_ = true;
  return open_batch();
}

Clock::duration Link::Nap() const {
  return std::min(schedule_.deadline(), grouping_.deadline().value_or(Clock::time_point::max())) -
         Clock::now();
}

void Link::Flush() {
  const Clock::time_point now = Clock::now();
  const bool is_due = now >= schedule_.deadline();
  if (!HasOpenBatch()) {
    if (is_due) schedule_.Restart(0, now);
    return;
  }
  if (has_outputs_ && grouping_.complete()) Demand();
  // Followers delay verdicts that nobody demands, so demand one well before --max-lag is reached.
  if (lag_ + open_size_ > options_.max_lag / 2) Demand();
  if (is_due || open_.urgent() || open_size_ >= kBatchSize) Send();
}

void Link::Send() {
  open_.set_sequence(open_batch());
  if (std::exchange(has_outputs_, false)) grouping_.OnSent(Demand(), Clock::now());
  unverified_.push_back(
      {events_, open_size_, flushed_size_, open_.chunks().empty() ? Clock::now() : opened_at_});
  schedule_.Restart(open_size_, Clock::now());
  flushed_size_ += open_size_;
  lag_ += std::exchange(open_size_, 0);
  wire::LeaderMessage message;
  message.mutable_batch()->Swap(&open_);
  const Channel::Message bytes = Serialize(message);
  for (Follower& follower : followers_) {
    if (follower.line == nullptr) continue;
    follower.line->SendBatch(message.batch().sequence(), bytes);
    follower.bytes_sent += bytes->size();
  }
  if (options_.recorder != nullptr)
    options_.recorder->Add(message.batch(), *bytes, verified_, files_);
  Advance();
}

void Link::Advance() {
  // Nothing more counts as verified once a follower that the run needs has left it.
  uint64_t verified = verified_ + unverified_.size();
  for (const Follower& follower : followers_) {
    if (follower.line != nullptr || halt_) {
      verified = std::min(verified, std::max(follower.verified, verified_));
    }
  }
  if (verified > verified_) bell_.Ring();
  for (; verified_ < verified; ++verified_) {
    lag_ -= unverified_.front().size;
    unverified_.pop_front();
  }
}

void Link::Publish() const {
  ledger_.Publish([this](Report& run) {
    run.set_events(events_);
    for (int i = 0; std::cmp_less(i, followers_.size()); ++i) {
      const Follower& follower = followers_[i];
      if (i == run.followers_size()) *run.add_followers() = follower.report;
      FollowerReport& shown = *run.mutable_followers(i);
      if (shown.state() != follower.report.state()) {
        shown.set_state(follower.report.state());
        shown.set_lost_at_unix_ns(follower.report.lost_at_unix_ns());
        shown.set_loss_reason(follower.report.loss_reason());
      }
      shown.set_resumes(follower.report.resumes());
      shown.set_transport(follower.report.transport());
      shown.set_events_verified(follower.report.events_verified());
      shown.set_stream_bytes(follower.bytes_sent);
      ShowLag(follower, shown);
    }
  });
}

void Link::ShowLag(const Follower& follower, FollowerReport& shown) const {
  shown.clear_lag_bytes();
  shown.clear_behind_since_ns();
  const uint64_t ahead = follower.verified - verified_;
  const SentBatch* oldest = ahead < unverified_.size() ? &unverified_[ahead] : nullptr;
  if (follower.line == nullptr || (oldest == nullptr && open_size_ == 0)) return;
  shown.set_lag_bytes(open_size_ + (oldest != nullptr ? flushed_size_ - oldest->offset : 0));
  const Clock::time_point since = oldest != nullptr ? oldest->opened_at : opened_at_;
  shown.set_behind_since_ns(std::chrono::nanoseconds(since.time_since_epoch()).count());
}

void Link::Receive() {
  // Time in which this process was stopped or busy is not the followers' silence.
  const Clock::time_point now = Clock::now();
  const Clock::duration elapsed = std::min(now - std::exchange(last_receive_, now), patience());
  for (size_t index = 0; index < followers_.size(); ++index) {
    followers_[index].silence += elapsed;
    if (followers_[index].line != nullptr) Hear(index);
  }
  for (Follower& follower : followers_) {
    if (follower.wants_to_leave) LetGo(follower);
    if (follower.line == nullptr || follower.silence < timeout_) continue;
    const std::string limit = absl::FormatDuration(options_.follower_timeout);
    const std::optional<std::string>& cut = follower.line->cut();
    Lose(follower,
         cut ? absl::StrCat(*cut, ", and it could not be reached again within ", limit)
             : absl::StrCat("it was silent for ", limit),
         "Check that host and the network, or raise --follower-timeout.");
  }
  Advance();
  grouping_.Update(verified_, now);
}

void Link::Hear(size_t index) {
  Follower& follower = followers_[index];
  const std::vector<Line::Incoming> news = follower.line->Receive();
  if (follower.line->resumes() != follower.report.resumes()) {
    follower.report.set_resumes(follower.line->resumes());
    follower.report.set_transport(follower.line->transport());
  }
  for (const Line::Incoming& incoming : news) {
    if (follower.line == nullptr) return;
    follower.silence = {};
    if (const auto* bytes = std::get_if<std::string>(&incoming)) {
      Handle(index, *bytes);
    } else {
      const absl::Status& reason = std::get<absl::Status>(incoming);
      Lose(follower, reason.ok() ? "it closed the connection" : std::string(reason.message()),
           "Look at the log of mvx-follower on that host.");
    }
  }
}

void Link::Handle(size_t index, const std::string& bytes) {
  constexpr char kSameRelease[] = "Install the same release of mvx on both hosts.";
  Follower& follower = followers_[index];
  wire::FollowerMessage message;
  ParseUntrusted(bytes, message);
  switch (message.kind_case()) {
    case wire::FollowerMessage::kWelcome:
      follower.welcome = message.welcome();
      if (const uint32_t version = message.welcome().protocol_version();
          version != kProtocolVersion) {
        Lose(follower,
             absl::StrCat("it speaks protocol version ", version, ", and this leader version ",
                          kProtocolVersion),
             kSameRelease);
      }
      return;
    case wire::FollowerMessage::kVerdict: {
      const uint64_t verified = message.verdict().verified();
      if (verified < follower.verified || verified > verified_ + unverified_.size()) break;
      if (verified > verified_) {
        follower.report.set_events_verified(unverified_[verified - verified_ - 1].events);
      }
      follower.verified = verified;
      follower.line->OnVerified(verified);
      return;
    }
    case wire::FollowerMessage::kFileRequest:
      return SendFile(follower, message.file_request());
    case wire::FollowerMessage::kMismatch:
      if (!started_) break;
      return Diverge(index, *message.mutable_mismatch());
    case wire::FollowerMessage::kFailure:
      return Lose(follower, Printable(message.failure().substr(0, kMaxComplaint)), "");
    case wire::FollowerMessage::kLeaving:
      return OnLeaving(follower);
    case wire::FollowerMessage::kPiece:
    case wire::FollowerMessage::kPiecesTaken:
    case wire::FollowerMessage::kResumed:
    case wire::FollowerMessage::KIND_NOT_SET:
      break;
  }
  Lose(follower, "it sent a message that makes no sense", kSameRelease);
}

void Link::SendFile(Follower& follower, const std::string& sha256) {
  const std::shared_ptr<const MappedFile> file = files_.ByHash(sha256);
  absl::StatusOr<std::string> content = absl::NotFoundError("this run has no such file");
  if (file != nullptr && follower.line->Backlog() < kMaxMessageSize) {
    content = ReadAt(file->fd.get(), 0, file->size);
  }
  if (!content.ok()) {
    return Lose(follower, absl::StrCat("cannot send it a file: ", content.status().message()), "");
  }
  follower.bytes_sent += content->size();
  wire::LeaderMessage message;
  message.mutable_file()->set_sha256(sha256);
  message.mutable_file()->set_content(*std::move(content));
  follower.line->Send(Serialize(message));
}

void Link::Diverge(size_t index, wire::Mismatch& mismatch) {
  Follower& follower = followers_[index];
  follower.report.set_state(FollowerReport::DIVERGED);
  SayGoodbye(*follower.line);  // Until then it waits to repeat its finding.
  follower.line = nullptr;
  if (halt_) return;
  mismatch.mutable_divergence()->set_follower(follower.report.address());
  mismatch.mutable_divergence()->clear_files();
  explain_(index, mismatch);
  if (!divergence_) divergence_ = mismatch.divergence();
  const wire::Divergence& found = mismatch.divergence();
  ledger_.Publish([&](Report& run) {
    FollowerReport& shown = *run.mutable_followers(static_cast<int>(index));
    shown.mutable_divergence()->set_kind(found.kind());
    shown.mutable_divergence()->set_syscall(found.syscall().substr(0, 100));
    shown.set_diverged_at_unix_ns(absl::ToUnixNanos(absl::Now()));
  });
  const bool halts = options_.on_divergence == OnDivergence::kHalt;
  LogError(absl::StrCat(
               Describe(mismatch.divergence()), "\n",
               halts ? "The program was stopped." : "The program runs on without that follower."),
           {{"event", "divergence"},
            {"follower", found.follower()},
            {"kind", found.kind()},
            {"syscall", found.syscall()}});
  if (halts) {
    halt_ = Report::DIVERGED;
  } else {
    WarnIfUnprotected();
  }
}

bool Link::LetGo(Follower& follower) {
  // A host that has lost its power cuts no connection, but misses its heartbeats.
  const Clock::duration quiet = std::min<Clock::duration>(timeout_ / 2, std::chrono::seconds(4));
  const auto is_connected = [quiet](const Follower& f) {
    return f.line != nullptr && !f.line->cut() && f.silence < quiet;
  };
  if (!is_connected(follower) ||
      std::cmp_less_equal(std::ranges::count_if(followers_, is_connected), options_.min_followers))
    return false;
  SayGoodbye(*follower.line);
  Lose(follower, "its daemon is shutting down", "");
  return true;
}

void Link::OnLeaving(Follower& follower) {
  follower.wants_to_leave = true;
  if (LetGo(follower)) return;
  wire::LeaderMessage answer;
  answer.mutable_stay()->set_min_followers(options_.min_followers);
  follower.line->Send(Serialize(answer));
  LogWarning(absl::StrCat(
                 "follower ", follower.report.address(),
                 " is shutting down, and waits for this run, which needs ", options_.min_followers,
                 " (--min-followers).\nIf that follower is killed, the program stops. Restart "
                 "the program with other followers before then."),
             {{"event", "follower_draining"}, {"follower", follower.report.address()}});
}

void Link::Lose(Follower& follower, const std::string& cause, const std::string& remedy) {
  MarkLost(follower.report, cause);
  follower.line = nullptr;
  if (halt_) return;
  std::string text = absl::StrCat(started_ ? "lost follower " : "cannot use follower ",
                                  follower.report.address(), ": ", cause);
  if (!text.ends_with('.')) text += '.';
  if (!remedy.empty() && cause.find('\n') == std::string::npos)
    absl::StrAppend(&text, "\n", remedy);
  const size_t left = std::ranges::count_if(followers_, [](const Follower& other) {
    return other.report.state() != FollowerReport::LOST;
  });
  if (left >= (started_ ? options_.min_followers : options_.followers_to_start())) {
    LogWarning(text, {{"event", "follower_lost"}, {"follower", follower.report.address()}});
    return WarnIfUnprotected();
  }
  halt_ = Report::FOLLOWERS_LOST;
  error_ = text;
  if (started_) {
    LogError(absl::StrCat(text, "\nThe program was stopped, as it needs ", options_.min_followers,
                          " (--min-followers)."),
             {{"event", "follower_lost"}, {"follower", follower.report.address()}});
  }
}

void Link::WarnIfUnprotected() const {
  if (std::ranges::any_of(followers_, [](const Follower& f) { return f.line != nullptr; })) return;
  LogWarning("NO FOLLOWER IS LEFT: the program runs UNPROTECTED until it is restarted.",
             {{"event", "unprotected"}});
}

void Link::Finish(Report& report) {
  wire::LeaderMessage goodbye;
  goodbye.mutable_goodbye();
  for (Follower& follower : followers_) {
    if (follower.line == nullptr) continue;
    follower.report.set_state(RanToItsEnd(report) ? FollowerReport::VERIFIED
                                                  : FollowerReport::STOPPED);
    follower.line->Send(Serialize(goodbye));
  }
  for (Follower& follower : followers_) {
    if (follower.line != nullptr) follower.line->Close(absl::Milliseconds(500));
    *report.add_followers() = follower.report;
  }
  report.set_events(events_);
  if (divergence_) *report.mutable_divergence() = *divergence_;
  if (report.error().empty()) report.set_error(error_);
}

}  // namespace mvx
