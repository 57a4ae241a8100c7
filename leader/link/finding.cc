#include "leader/link/finding.h"

#include <utility>

#include "proto/parse.h"

namespace mvx {

absl::StatusOr<std::vector<wire::CorePiece>> CoreOffer::Take() {
  const uint64_t resumes = line_->resumes();
  std::vector<wire::CorePiece> pieces;
  for (const Line::Incoming& incoming : line_->Receive()) {
    const auto* bytes = std::get_if<std::string>(&incoming);
    if (bytes == nullptr) return absl::UnavailableError("that follower has closed the connection");
    wire::FollowerMessage message;
    if (ParseUntrusted(*bytes, message) && message.has_core_piece())
      pieces.push_back(std::move(*message.mutable_core_piece()));
  }
  if (line_->cut() || line_->resumes() != resumes)
    return absl::UnavailableError("the connection to that follower was cut");
  if (taken_ && pieces.empty()) return pieces;
  taken_ = taken_.value_or(0) + pieces.size();
  wire::LeaderMessage credit;
  credit.set_core_credit(*taken_);
  line_->Send(Serialize(credit));
  return pieces;
}

}  // namespace mvx
