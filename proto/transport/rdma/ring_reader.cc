#include "proto/transport/rdma/ring_reader.h"

#include <cstring>
#include <span>

#include "proto/transport/channel.h"

namespace mvx::rdma {
namespace {

bool IsWellFormed(const FrameHeader& header) {
  switch (header.kind) {
    case FrameKind::kMore:
    case FrameKind::kLast:
      return header.piece_size <= kMaxPieceSize;
    case FrameKind::kCredit:
    case FrameKind::kGoodbye:
      return header.piece_size == 0;
  }
  return false;
}

absl::Status Damaged() { return absl::DataLossError("a damaged message arrived over RDMA"); }

}  // namespace

RingReader::RingReader(const char* ring, const std::optional<FrameKeys>& keys) : ring_(ring) {
  if (!keys.has_value()) return;
  header_cipher_.emplace(keys->header);
  piece_cipher_.emplace(keys->piece);
}

// The ring can be written at any moment, so each byte is copied out once and checked afterwards.
// Decrypting straight from the ring could authenticate one value and decrypt another.
absl::StatusOr<FrameHeader> RingReader::Read() {
  const char* const frame = ring_ + position_ % kRingSize;
  FrameHeader header;
  std::memcpy(&header, frame, sizeof(header));
  if (header_cipher_.has_value() &&
      !header_cipher_->Open(position_ / kFrameUnit, header.fields(), {}, header.tag)) {
    return Damaged();
  }
  if (!IsWellFormed(header)) return Damaged();
  if (message_.size() + header.piece_size > kMaxMessageSize) {
    return absl::DataLossError("the peer sent an oversized message");
  }

  if (header.piece_size > 0) {
    message_.append(frame + sizeof(header), header.piece_size);
    if (piece_cipher_.has_value() &&
        !piece_cipher_->Open(header.piece_nonce, {}, std::span(message_).last(header.piece_size),
                             header.piece_tag)) {
      return Damaged();
    }
  }
  position_ += FrameSpan(header.piece_size);
  return header;
}

}  // namespace mvx::rdma
