#include "follower/clone/joiner.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/status.h"
#include "proto/join.h"
#include "proto/parse.h"
#include "proto/transport/channel.h"

namespace mvx {

namespace {

// The monitor needs only the gadget to work. Whatever else the code does stays in the sandbox.
bool IsAgent(std::string_view code) {
  if (code.size() < kShmHeaderOffset + sizeof(ShmHeader) ||
      code.size() > Zone().kernel_vdso().start)
    return false;
  const uint32_t gadget = Load<AgentHeader>(code.data()).gadget;
  return gadget < code.size() && code.substr(gadget).starts_with("\x0f\x05");
}

}  // namespace

Joiner::Joiner(const CloneParts& parts, Rebuild::Starter start, std::function<void()> on_done)
    : parts_(parts),
      start_(std::move(start)),
      fiber_(std::make_unique<Fiber>([this, on_done = std::move(on_done)] {
        const absl::Status built = Work();
        if (!built.ok()) return parts_.monitor.Fail(std::string(built.message()));
        done_ = true;
        on_done();
      })) {}

absl::Status Joiner::Take(wire::SnapshotPiece& piece) {
  if (has_last_ || pieces_.size() == kPiecesInFlight || piece.content().size() > kMaxPieceSize)
    return absl::DataLossError("the leader sent more of a snapshot than it may");
  has_last_ = piece.last();
  pieces_.push_back(std::move(piece));
  return absl::OkStatus();
}

void Joiner::SayProgress() const {
  wire::FollowerMessage message;
  message.set_pieces_taken(taken_);
  parts_.send(message);
}

absl::StatusOr<snapshot::Piece> Joiner::NextPiece() {
  Fiber::Until([this] { return !pieces_.empty() || has_last_; });
  snapshot::Piece piece;
  if (pieces_.empty() || !ParseUntrusted(pieces_.front().content(), piece)) return Damaged("piece");
  pieces_.pop_front();
  ++taken_;
  SayProgress();
  return piece;
}

absl::Status Joiner::ReadState(snapshot::State& state) {
  std::string bytes;
  for (bool ends = false; !ends;) {
    MVX_ASSIGN_OR_RETURN(const snapshot::Piece piece, NextPiece());
    if (bytes.size() + piece.state().size() > kMaxMessageSize) return Damaged("size");
    bytes += piece.state();
    ends = piece.ends_state();
  }
  if (!ParseUntrusted(bytes, state)) return Damaged("description");
  if (!std::ranges::equal(state.format(), kSnapshotFormat)) {
    return absl::FailedPreconditionError(
        "its release of mvx cannot go on from the snapshots of its source's release.\nInstall the "
        "same release on both, or restart the program with this follower.");
  }
  return IsAgent(state.agent()) ? absl::OkStatus() : Damaged("agent");
}

absl::Status Joiner::Work() {
  snapshot::State state;
  MVX_RETURN_IF_ERROR(ReadState(state));
  agent_.emplace(std::move(*state.mutable_agent()));
  MVX_RETURN_IF_ERROR(parts_.streams.Restore(*state.mutable_streams()));
  Rebuild rebuild(parts_, state);
  MVX_RETURN_IF_ERROR(rebuild.Build(start_));
  while (!has_last_ || !pieces_.empty()) {
    MVX_ASSIGN_OR_RETURN(const snapshot::Piece piece, NextPiece());
    for (const snapshot::Content& content : piece.contents())
      MVX_RETURN_IF_ERROR(rebuild.Fill(content));
  }
  return rebuild.Finish();
}

}  // namespace mvx
