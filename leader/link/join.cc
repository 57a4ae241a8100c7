#include "leader/link/join.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "leader/report/report.h"
#include "proto/divergence_kind.h"
#include "proto/join.h"
#include "proto/parse.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr auto kPatienceWithPieces = seconds(60);
// A joiner has to gain on the others in each such time.
constexpr auto kReviewInterval = seconds(30);
// The most that the leader queues for a joiner's connection, besides its largest message.
constexpr uint64_t kMaxQueued = uint64_t{64} << 20;

absl::Status CannotCatchUp(const std::string& sign) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "it cannot catch up: ", sign, ".\nUse a faster host or network, or a quieter moment."));
}

absl::Status Disagreed(wire::Divergence& found) {
  found.clear_hint();
  return absl::DataLossError(absl::StrCat(
      "it disagreed (", NameOf(ParseDivergenceKind(found.kind())), ") before it had caught up.\n",
      Describe(found), "\nIf that happens again, check the memory of that host."));
}

}  // namespace

Join::Join(const Parts& parts, uint64_t id, RunMember& joiner, RunMember& source)
    : parts_(parts),
      id_(id),
      joiner_(joiner),
      source_(source),
      source_resumes_(source.line->resumes()) {
  joiner.hello = source.hello;
  joiner.hello.set_joins_at(parts.log.last() + 1);
  wire::LeaderMessage message;
  *message.mutable_hello() = joiner.hello;
  joiner.Send(message);
}

Join::~Join() {
  if (stage_ != Stage::kCopying || source_.line == nullptr) return;
  wire::LeaderMessage message;
  message.mutable_clone();
  source_.Send(message);
}

bool Join::HasSource() const {
  return source_.line != nullptr && !source_.line->cut() &&
         source_.line->resumes() == source_resumes_;
}

absl::StatusOr<bool> Join::Advance(Clock::duration elapsed, uint64_t verified) {
  MVX_RETURN_IF_ERROR(failure_);
  if (stage_ <= Stage::kCopying && !HasSource()) {
    return absl::UnavailableError(
        absl::StrCat("its source, follower ", source_.address(), ", was cut off meanwhile"));
  }
  (stage_ == Stage::kCatchingUp ? catching_up_ : stalled_) += elapsed;
  for (const Line::Incoming& incoming : joiner_.Hear(elapsed)) {
    if (const auto* reason = std::get_if<absl::Status>(&incoming))
      return absl::UnavailableError(CauseOfEnd(*reason));
    MVX_RETURN_IF_ERROR(Handle(std::get<std::string>(incoming)));
  }
  MVX_RETURN_IF_ERROR(CheckLimits());
  if (stage_ != Stage::kCatchingUp) return false;
  MVX_ASSIGN_OR_RETURN(const bool is_close, HasCaughtUp(verified));
  if (is_close && !threshold_) {
    threshold_ = parts_.log.last();
    joiner_.line->AllowResuming(joiner_.welcome.value().resume_token());
  }
  return is_close && std::min(joiner_.verified(), verified) >= threshold_;
}

absl::Status Join::Handle(const std::string& bytes) {
  wire::FollowerMessage message;
  ParseUntrusted(bytes, message);
  switch (message.kind_case()) {
    case wire::FollowerMessage::kWelcome:
      return stage_ == Stage::kGreeting ? OrderSnapshot(message.welcome()) : Nonsense();
    case wire::FollowerMessage::kPiecesTaken:
      return PassCredit(message.pieces_taken());
    case wire::FollowerMessage::kFileRequest:
      return joiner_.SendFile(parts_.files, message.file_request());
    case wire::FollowerMessage::kVerdict:
      if (stage_ < Stage::kRestoring ||
          !joiner_.TakeVerdict(message.verdict().verified(), parts_.log))
        return Nonsense();
      stage_ = Stage::kCatchingUp;
      return absl::OkStatus();
    case wire::FollowerMessage::kMismatch:
      return Disagreed(joiner_.Vet(*message.mutable_mismatch()));
    case wire::FollowerMessage::kFailure:
      return absl::UnavailableError(Complaint(message.failure()));
    case wire::FollowerMessage::kLeaving:
      return absl::UnavailableError("its daemon is shutting down");
    case wire::FollowerMessage::kPiece:
    case wire::FollowerMessage::kCorePiece:
    case wire::FollowerMessage::kResumed:
    case wire::FollowerMessage::KIND_NOT_SET:
      break;
  }
  return Nonsense();
}

absl::Status Join::OrderSnapshot(const wire::Welcome& welcome) {
  MVX_RETURN_IF_ERROR(parts_.agreement.Admits(welcome));
  joiner_.welcome = welcome;
  wire::LeaderMessage message;
  message.mutable_clone()->set_id(id_);
  for (const auto& file : parts_.files.all()) message.mutable_clone()->add_files(file->sha256);
  source_.Send(message);
  stage_ = Stage::kCopying;
  return absl::OkStatus();
}

void Join::Relay(const RunMember& from, wire::SnapshotPiece& piece) {
  // Pieces of an earlier attempt may still arrive.
  if (&from != &source_ || piece.id() != id_ || stage_ != Stage::kCopying || !failure_.ok()) return;
  piece.DiscardUnknownFields();
  if (!piece.failure().empty() || piece.content().size() > kMaxPieceSize ||
      pieces_relayed_ - pieces_taken_ >= kPiecesInFlight) {
    failure_ = absl::UnavailableError(absl::StrCat(
        "its source, follower ", source_.address(), ", cannot be copied: ",
        piece.failure().empty() ? "it sent more than it may" : Complaint(piece.failure())));
    return;
  }
  ++pieces_relayed_;
  stalled_ = {};
  wire::FollowerReport& report = joiner_.Edit();
  report.set_snapshot_bytes(report.snapshot_bytes() + piece.content().size());
  report.set_snapshot_size(piece.last() ? report.snapshot_bytes()
                                        : std::max(piece.expected_size(), report.snapshot_bytes()));
  if (piece.last()) stage_ = Stage::kRestoring;
  wire::LeaderMessage message;
  message.mutable_piece()->Swap(&piece);
  joiner_.Send(message);
}

absl::Status Join::PassCredit(uint64_t taken) {
  if (taken < pieces_taken_ || taken > pieces_relayed_) return Nonsense();
  if (std::exchange(pieces_taken_, taken) == taken || stage_ != Stage::kCopying)
    return absl::OkStatus();
  wire::LeaderMessage message;
  message.mutable_credit()->set_id(id_);
  message.mutable_credit()->set_pieces_taken(taken);
  source_.Send(message);
  return absl::OkStatus();
}

absl::Status Join::CheckLimits() const {
  const absl::Duration timeout = parts_.options.follower_timeout;
  if (joiner_.silence() >= absl::ToChronoNanoseconds(timeout)) {
    return absl::UnavailableError(absl::StrCat("it was silent for ", absl::FormatDuration(timeout),
                                               ".\nCheck that host and the network."));
  }
  if (stalled_ > kPatienceWithPieces) {
    return absl::UnavailableError(
        absl::StrCat("its copy of follower ", source_.address(), " made no progress for ",
                     kPatienceWithPieces.count(), " s.\nCheck both hosts and the network."));
  }
  if (joiner_.line->Backlog() > kMaxQueued + joiner_.line->largest_message())
    return CannotCatchUp("its connection is too slow");
  if (parts_.log.BytesAfter(joiner_.verified()) > kMaxJoinLag)
    return CannotCatchUp(absl::StrCat("it is ", kMaxJoinLag >> 30, " GiB of events behind"));
  return absl::OkStatus();
}

// Once the joiner counts, outputs wait for it, so it has to be close. One that is far away may
// never get as close as the others, so what is close enough grows slowly.
absl::StatusOr<bool> Join::HasCaughtUp(uint64_t verified) {
  const std::optional<Clock::time_point> oldest = parts_.log.FirstEventAfter(joiner_.verified());
  // The others lag too.
  if (joiner_.verified() >= verified || !oldest ||
      parts_.log.FirstEventAfter(verified).value_or(Clock::now()) - *oldest <
          milliseconds(10) + catching_up_ / 50) {
    return true;
  }
  if (catching_up_ < next_review_) return false;
  next_review_ = catching_up_ + kReviewInterval;
  const uint64_t lag = parts_.log.BytesAfter(joiner_.verified());
  if (lag < std::exchange(reviewed_lag_, lag)) return false;
  return CannotCatchUp(absl::StrCat("it has gained nothing in ", kReviewInterval.count(), " s"));
}

}  // namespace mvx
