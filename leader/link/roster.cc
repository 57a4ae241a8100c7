#include "leader/link/roster.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "leader/report/report.h"
#include "proto/divergence_kind.h"
#include "proto/parse.h"

namespace mvx {

namespace {

// Under a quorum nothing waits for a slow follower, and the leader keeps the batches that it lacks.
constexpr uint64_t kMaxExtraLag = uint64_t{256} << 20;
// How long the announcement of a divergence waits to say which followers have agreed.
constexpr auto kPatienceWithVotes = std::chrono::milliseconds(300);

bool IsHeard(const RunMember& member) {
  return member.Is(FollowerReport::CHECKING) && member.line != nullptr;
}

}  // namespace

Roster::Roster(Bell& bell, FileTable& files, const BatchLog& log, const LinkOptions& options,
               std::vector<FollowerLink> links, Explainer explain, Witness witness,
               PieceTaker take_piece)
    : files_(files),
      log_(log),
      options_(options),
      timeout_(absl::ToChronoNanoseconds(options.follower_timeout)),
      explain_(std::move(explain)),
      witness_(std::move(witness)),
      take_piece_(std::move(take_piece)) {
  for (FollowerLink& link : links) {
    RunMember& member = members_.emplace_back(link, options.past);
    if (link.channel == nullptr) {
      member.MarkLost(link.problem);
      continue;
    }
    member.Connect(bell, std::move(link.channel), 0);
    member.Edit().set_state(FollowerReport::CHECKING);
  }
}

void Roster::Greet(const std::vector<wire::Hello>& hellos) {
  auto hello = hellos.begin();
  for (RunMember& member : members_) {
    wire::LeaderMessage message;
    *message.mutable_hello() = member.hello = *hello++;
    if (member.line != nullptr) member.Send(message);
  }
}

bool Roster::has_all_answers() const {
  return CountChecking([](const RunMember& member) { return !member.welcome; }) == 0;
}

absl::StatusOr<Agreement> Roster::Start(Agreement own) {
  for (RunMember& member : members_) {
    if (member.line == nullptr) continue;
    const wire::Welcome& welcome = member.welcome.value();
    member.line->AllowResuming(welcome.resume_token());
    MVX_RETURN_IF_ERROR(own.Include(member.address(), welcome));
    member.BeginChecking();
    LogInfo(absl::StrCat("follower ", member.address(), " has joined over ",
                         member.report().transport(), "."));
  }
  started_ = true;
  if (options_.quorum != 0 && options_.quorum < options_.min_followers &&
      options_.min_followers == members_.size()) {
    LogWarning(
        absl::StrCat("despite --quorum, the loss of any follower stops the program.\n"
                     "To outlast one, add --min-followers ",
                     options_.quorum, "."));
  }
  WarnIfUnprotected();
  return own;
}

size_t Roster::CountChecking(const std::function<bool(const RunMember&)>& test) const {
  return std::ranges::count_if(
      members_, [&](const RunMember& member) { return IsHeard(member) && test(member); });
}

uint64_t Roster::Agreed() const {
  absl::InlinedVector<uint64_t, 8> votes;
  for (const RunMember& member : members_) {
    if (member.Is(FollowerReport::CHECKING)) votes.push_back(member.verified());
  }
  if (votes.empty()) return std::min(log_.last(), ceiling_);
  std::ranges::sort(votes, std::greater());
  const size_t needed =
      options_.quorum == 0 ? votes.size() : std::min(options_.quorum, votes.size());
  return std::min(votes[needed - 1], ceiling_);
}

bool Roster::AllHaveVerified(uint64_t batch) const {
  return CountChecking([batch](const RunMember& member) { return member.verified() < batch; }) == 0;
}

void Roster::Receive(Clock::duration elapsed) {
  for (RunMember& member : members_) {
    if (!IsHeard(member)) continue;
    for (const Line::Incoming& incoming : member.Hear(elapsed)) {
      if (member.line == nullptr) break;
      if (const auto* bytes = std::get_if<std::string>(&incoming)) {
        Handle(member, *bytes);
      } else {
        Lose(member, CauseOfEnd(std::get<absl::Status>(incoming)));
      }
    }
  }
  for (RunMember& member : members_) {
    if (IsHeard(member)) Watch(member);
  }
  SettleDissents();
  Announce(/*at_once=*/false);
}

void Roster::Watch(RunMember& member) {
  if (member.wants_to_leave && LetGo(member)) return;
  if (member.silence() >= timeout_) {
    const std::string limit = absl::FormatDuration(options_.follower_timeout);
    const std::optional<std::string>& cut = member.line->cut();
    return Lose(
        member,
        WithRemedy(cut ? absl::StrCat(*cut, ", and it could not be reached again within ", limit)
                       : absl::StrCat("it was silent for ", limit),
                   "Check that host and the network, or raise --follower-timeout."));
  }
  if (options_.quorum == 0) return;
  const uint64_t behind = log_.BytesAfter(member.verified());
  if (behind > kMaxExtraLag &&
      behind - log_.BytesAfter(std::max(Agreed(), member.verified())) > kMaxExtraLag) {
    const std::string cause = absl::StrCat("it fell ", kMaxExtraLag >> 20,
                                           " MiB behind the quorum.\nCheck the load of that host.");
    member.Dismiss(cause);
    Lose(member, cause);
  }
}

void Roster::Handle(RunMember& member, const std::string& bytes) {
  wire::FollowerMessage message;
  ParseUntrusted(bytes, message);
  absl::Status taken;
  switch (message.kind_case()) {
    case wire::FollowerMessage::kWelcome:
      member.welcome = message.welcome();
      taken = CheckVersion(message.welcome());
      break;
    case wire::FollowerMessage::kVerdict:
      if (!member.TakeVerdict(message.verdict().verified(), log_)) taken = Nonsense();
      misses_.last = std::max(misses_.last, std::min(message.verdict().missed(), log_.last()));
      misses_.residue =
          std::max(misses_.residue, std::min(message.verdict().residue(), log_.last()));
      break;
    case wire::FollowerMessage::kFileRequest:
      taken = member.SendFile(files_, message.file_request());
      break;
    case wire::FollowerMessage::kMismatch:
      if (started_) return Disagree(member, *message.mutable_mismatch());
      taken = Nonsense();
      break;
    case wire::FollowerMessage::kFailure:
      return Lose(member, Complaint(message.failure()));
    case wire::FollowerMessage::kLeaving:
      return OnLeaving(member);
    case wire::FollowerMessage::kPiece:
      return take_piece_(member, *message.mutable_piece());
    case wire::FollowerMessage::kPiecesTaken:
    case wire::FollowerMessage::kCorePiece:
    case wire::FollowerMessage::kResumed:
    case wire::FollowerMessage::KIND_NOT_SET:
      taken = Nonsense();
  }
  if (!taken.ok()) Lose(member, std::string(taken.message()));
}

void Roster::Disagree(RunMember& member, wire::Mismatch& mismatch) {
  const auto finding = std::make_shared<Finding>();
  if (mismatch.offers_core()) finding->core = std::make_unique<CoreOffer>(std::move(member.line));
  member.Dismiss();  // Until then it waits to repeat its finding.
  member.Vet(mismatch);
  if (!halt_) explain_(member.hello, mismatch);
  finding->divergence = mismatch.divergence();
  finding->thread = ThreadId{mismatch.thread()};
  if (mismatch.has_position()) finding->position = mismatch.position();
  finding->batch =
      mismatch.batch() > member.verified() ? std::min(mismatch.batch(), log_.last()) : log_.last();
  dissents_.push_back({&member, finding, log_.last()});
  SettleDissents();
  if (dissents_.empty()) return;
  LogWarning(absl::StrCat("follower ", member.address(),
                          " disagrees. Outputs wait until the others have voted (--quorum)."),
             {{"event", "follower_dissents"}, {"follower", member.address()}});
}

void Roster::SettleDissents() {
  if (dissents_.empty()) return;
  // If the run halts, those that disagreed earlier than another may have been wrong.
  std::ranges::stable_sort(dissents_, std::greater(),
                           [](const Dissent& dissent) { return dissent.member->verified(); });
  const size_t others = CountChecking([](const RunMember& /*member*/) { return true; });
  for (Dissent& dissent : std::exchange(dissents_, {})) {
    const auto agrees = [&](const RunMember& member) { return member.verified() >= dissent.batch; };
    const bool can_be_outvoted = !halt_ && options_.quorum != 0 && others >= options_.quorum;
    if (can_be_outvoted && CountChecking(agrees) >= options_.quorum) {
      Outvote(dissent);
    } else if (!can_be_outvoted || Clock::now() - dissent.finding->since > timeout_) {
      Diverge(dissent);
    } else {
      dissents_.push_back(std::move(dissent));
    }
  }
}

void Roster::Diverge(const Dissent& dissent) {
  const wire::Divergence& found = dissent.finding->divergence;
  const bool halts = dissent.finding->halts = options_.on_divergence != OnDivergence::kAlert;
  FollowerReport& report = dissent.member->Edit();
  report.set_state(FollowerReport::DIVERGED);
  if (halt_ || halts) ceiling_ = std::min(ceiling_, dissent.member->verified());
  if (halt_) return;
  if (halts) halt_ = Report::DIVERGED;
  if (first_ == nullptr) first_ = dissent.finding;
  report.mutable_divergence()->set_kind(found.kind());
  report.mutable_divergence()->set_syscall(Printable(found.syscall().substr(0, 100)));
  report.set_diverged_at_unix_ns(found.time_unix_ns());
  // The follower chose the name, so only known ones pass.
  ++(*report.mutable_divergences())[NameOf(ParseDivergenceKind(found.kind()))];
  witness_(dissent.finding);
  unannounced_.push_back(dissent.finding);
}

bool Roster::NoteWhoAgreed(Finding& finding) const {
  wire::Divergence& found = finding.divergence;
  found.clear_agreed();
  for (const RunMember& member : members_) {
    if (IsHeard(member) && member.verified() >= finding.batch)
      found.add_agreed(Printable(member.address()));
  }
  return AllHaveVerified(finding.batch);
}

void Roster::Announce(bool at_once) {
  std::erase_if(unannounced_, [&](const std::shared_ptr<Finding>& finding) {
    if (!NoteWhoAgreed(*finding) && !at_once && Clock::now() - finding->since < kPatienceWithVotes)
      return false;
    const wire::Divergence& found = finding->divergence;
    LogError(absl::StrCat(Describe(found), "\n",
                          finding->halts ? "The program was stopped."
                                         : "The program runs on without that follower."),
             {{"event", "divergence"},
              {"follower", found.follower()},
              {"kind", found.kind()},
              {"syscall", found.syscall()},
              {"suspect", found.suspect().peer()}});
    if (!finding->halts) WarnIfUnprotected();
    return finding->announced = true;
  });
}

void Roster::Outvote(const Dissent& dissent) {
  RunMember& member = *dissent.member;
  const wire::Divergence& found = dissent.finding->divergence;
  NoteWhoAgreed(*dissent.finding);
  witness_(dissent.finding);
  dissent.finding->announced = true;
  const std::string cause =
      absl::StrCat("it disagreed (", NameOf(ParseDivergenceKind(found.kind())), ") where ",
                   options_.quorum, " agreed (--quorum)");
  member.Edit().set_outvotes(member.report().outvotes() + 1);
  member.MarkLost(cause);
  member.is_being_replaced = options_.bars_joining.empty();
  LogWarning(
      absl::StrCat(Describe(found), "\nThat follower is outvoted (--quorum ", options_.quorum,
                   "). Check its host's memory, or else suspect an attack that has fooled "
                   "the others."),
      {{"event", "follower_outvoted"},
       {"follower", found.follower()},
       {"kind", found.kind()},
       {"syscall", found.syscall()}});
  if (!member.is_being_replaced) HaltIfTooFew(member, cause);
}

void Roster::GiveUpOn(RunMember& member, const std::string& cause) {
  if (std::exchange(member.is_being_replaced, false))
    HaltIfTooFew(member, absl::StrCat("it was outvoted, and cannot be replaced: ", cause));
}

bool Roster::CanSpare(const RunMember& member) const {
  return CountChecking([&](const RunMember& other) {
           return &other != &member && other.IsConnected(timeout_);
         }) >= options_.min_followers;
}

absl::Status Roster::Remove(RunMember& member) {
  // Its vote may be what settles that.
  if (!dissents_.empty())
    return absl::UnavailableError("the followers disagree at this moment.\nTry again.");
  if (!CanSpare(member)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the run needs ", options_.min_followers,
                     " (--min-followers), and fewer would be checking.\nAdd another follower "
                     "first, with `mvxctl follower add`."));
  }
  member.Dismiss("an operator has removed it");
  member.Edit().set_state(FollowerReport::REMOVED);
  WarnIfUnprotected();
  return absl::OkStatus();
}

bool Roster::LetGo(RunMember& member) {
  if (!dissents_.empty() || !member.IsConnected(timeout_) || !CanSpare(member)) return false;
  member.Dismiss();
  Lose(member, "its daemon is shutting down");
  return true;
}

void Roster::OnLeaving(RunMember& member) {
  member.wants_to_leave = true;
  if (LetGo(member)) return;
  wire::LeaderMessage answer;
  answer.mutable_stay()->set_min_followers(options_.min_followers);
  member.Send(answer);
  LogWarning(absl::StrCat(
                 "follower ", member.address(),
                 " is shutting down, and waits for this run, which needs ", options_.min_followers,
                 " (--min-followers).\nIf that follower is killed, the program stops. "
                 "Before then, ",
                 options_.bars_joining.empty() ? "add another with `mvxctl follower add`, or " : "",
                 "restart the program with other followers."),
             {{"event", "follower_draining"}, {"follower", member.address()}});
}

void Roster::Lose(RunMember& member, const std::string& cause) {
  member.MarkLost(cause);
  // A disagreement that nobody can outvote any more is the better reason to halt.
  SettleDissents();
  HaltIfTooFew(member, cause);
}

void Roster::HaltIfTooFew(const RunMember& member, const std::string& cause) {
  const std::string text = absl::StrCat(started_ ? "lost follower " : "cannot use follower ",
                                        member.address(), ": ", WithRemedy(cause, ""));
  const LogFields fields = {{"event", "follower_lost"}, {"follower", member.address()}};
  const size_t left = std::ranges::count_if(members_, [](const RunMember& other) {
    return other.Is(FollowerReport::CHECKING) || other.Is(FollowerReport::DIVERGED);
  });
  if (!halt_ && left >= (started_ ? options_.min_followers : options_.followers_to_start())) {
    LogWarning(text, fields);
    return WarnIfUnprotected();
  }
  ceiling_ = std::min(ceiling_, member.verified());
  if (halt_) return;
  halt_ = Report::FOLLOWERS_LOST;
  error_ = text;
  if (started_) {
    LogError(absl::StrCat(text, "\nThe program was stopped, as it needs ", options_.min_followers,
                          " (--min-followers)."),
             fields);
  }
  SettleDissents();
}

void Roster::WarnIfUnprotected() const {
  if (std::ranges::any_of(members_, IsHeard)) return;
  LogWarning("NO FOLLOWER IS LEFT: the program runs UNPROTECTED until it is restarted.",
             {{"event", "unprotected"}});
}

void Roster::Finish(uint64_t verified, Report& report) {
  Announce(/*at_once=*/true);
  wire::LeaderMessage goodbye;
  goodbye.mutable_goodbye();
  for (RunMember& member : members_) {
    if (!member.Is(FollowerReport::CHECKING)) continue;
    if (member.line != nullptr) member.Send(goodbye);
    if (RanToItsEnd(report) && member.verified() < verified) {
      member.MarkLost("it was still behind the quorum when the run ended");
    } else {
      member.Edit().set_state(RanToItsEnd(report) ? FollowerReport::VERIFIED
                                                  : FollowerReport::STOPPED);
    }
  }
  for (RunMember& member : members_) {
    if (member.line != nullptr) member.line->Close(absl::Milliseconds(500));
    *report.add_followers() = member.report();
  }
  if (first_ != nullptr) *report.mutable_divergence() = first_->divergence;
  if (report.error().empty()) report.set_error(error_);
}

}  // namespace mvx
