#include "proto/transport/rdma/ring_writer.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace mvx::rdma {
namespace {

// Every frame carries credit. One is sent for that alone only when this much is owed.
constexpr size_t kCreditStep = kRingSize / 4;

// Pieces leave this much room for credit frames, or two ends with full rings would wait for each
// other. It cannot run out: these frames grant two whole rings, and before the peer can use the
// second it has read the first of them, so that what it sends returns the room.
constexpr size_t kCreditReserve = 2 * (kRingSize / kCreditStep) * FrameSpan(0);

absl::Status CipherFailed() { return absl::InternalError("cannot encrypt with AES-GCM"); }

}  // namespace

RingWriter::RingWriter(Connection& connection, const std::optional<Key>& header_key)
    : connection_(connection) {
  if (header_key.has_value()) header_cipher_.emplace(*header_key);
}

void RingWriter::Queue(Channel::Message message) {
  if (state_ != State::kOpen) return;
  backlog_ += message->size();
  queue_.push_back(std::move(message));
}

void RingWriter::Finish() {
  if (state_ == State::kOpen) state_ = State::kFinishing;
}

void RingWriter::Abandon() {
  state_ = State::kAbandoned;
  queue_.clear();
  backlog_ = 0;
}

absl::Status RingWriter::NoteCredit(uint64_t position) {
  if (position < credited_ || position > written_) {
    return absl::DataLossError("the peer sent an impossible credit");
  }
  credited_ = position;
  return absl::OkStatus();
}

absl::Status RingWriter::Flush() {
  if (state_ == State::kAbandoned) return absl::OkStatus();
  while (!queue_.empty()) {
    const size_t size = std::min(queue_.front()->size() - taken_, kMaxPieceSize);
    if (!HasRoom(FrameSpan(size) + kCreditReserve)) break;
    MVX_RETURN_IF_ERROR(WritePiece(size));
  }
  if (state_ == State::kFinishing && queue_.empty() && goodbye_write_ == 0 &&
      HasRoom(FrameSpan(0) + kCreditReserve)) {
    goodbye_write_ = connection_.writes_posted() + 1;
    return WriteFrame(FrameKind::kGoodbye, nullptr);
  }
  if (consumed_ - reported_ >= kCreditStep && HasRoom(FrameSpan(0))) {
    return WriteFrame(FrameKind::kCredit, nullptr);
  }
  return absl::OkStatus();
}

bool RingWriter::HasRoom(size_t span) const {
  return connection_.CanWrite() && written_ - credited_ + span <= kRingSize;
}

absl::Status RingWriter::WritePiece(size_t size) {
  SendPool::PinnedPiece piece;
  if (size > 0) {
    piece = connection_.pool().Stage(queue_.front(), taken_, header_cipher_.has_value());
    if (piece == nullptr) return CipherFailed();
  }
  backlog_ -= size;
  taken_ += size;
  if (taken_ < queue_.front()->size()) return WriteFrame(FrameKind::kMore, std::move(piece));
  queue_.pop_front();
  taken_ = 0;
  return WriteFrame(FrameKind::kLast, std::move(piece));
}

absl::Status RingWriter::WriteFrame(FrameKind kind, SendPool::PinnedPiece piece) {
  FrameHeader header = {.kind = kind, .consumed = consumed_};
  if (piece != nullptr) {
    header.piece_size = piece->bytes.size();
    header.piece_nonce = piece->nonce;
    header.piece_tag = piece->tag;
  }
  if (header_cipher_.has_value() &&
      !header_cipher_->Seal(written_ / kFrameUnit, header.fields(), {}, nullptr, header.tag)) {
    return CipherFailed();
  }
  reported_ = consumed_;
  const uint64_t position = std::exchange(written_, written_ + FrameSpan(header.piece_size));
  return connection_.Write(position, header, std::move(piece), kind == FrameKind::kGoodbye);
}

}  // namespace mvx::rdma
