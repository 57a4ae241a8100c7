#include "proto/transport/grpc_parts.h"

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "google/protobuf/io/coded_stream.h"

namespace mvx {

namespace {

// A byte that says whether the part is compressed, which it never is, and then its size.
constexpr size_t kPrefixSize = 5;
// A tag, and a 32-bit number as a varint.
constexpr size_t kMaxFieldHeadSize = 1 + 5;
constexpr size_t kMaxPieceSize = size_t{1} << 20;

// The fields of proto/follower.proto: each one's number, and the wire type of a number or of bytes.
enum class PartTag : uint8_t {
  kAdmitted = 8 << 3,
  kMessage = 9 << 3 | 2,
  kPiece = 10 << 3 | 2,
  kLastPiece = 11 << 3 | 2,
  kNegotiation = 12 << 3 | 2,
};

absl::Status Malformed() { return absl::DataLossError("the peer sent a malformed message"); }

PartTag TagOf(PartKind kind, bool first) {
  if (kind == PartKind::kWelcome) return PartTag::kAdmitted;
  if (kind == PartKind::kMore) return PartTag::kPiece;
  if (!first) return PartTag::kLastPiece;
  return kind == PartKind::kNegotiation ? PartTag::kNegotiation : PartTag::kMessage;
}

// The bytes before and after a piece. Both fit within a string's own storage.
struct Wrapping {
  std::string head = std::string(kPrefixSize, '\0');
  std::string tail;
};

Wrapping Wrap(Framing framing, PartKind kind, bool first, size_t piece_size) {
  Wrapping wrapping;
  if (framing == Framing::kPlain) {
    wrapping.tail += static_cast<char>(kind == PartKind::kNegotiation ? PartKind::kLast : kind);
  } else {
    uint8_t field[kMaxFieldHeadSize] = {static_cast<uint8_t>(TagOf(kind, first))};
    const uint8_t* end = google::protobuf::io::CodedOutputStream::WriteVarint32ToArray(
        kind == PartKind::kWelcome ? 1 : piece_size, field + 1);
    wrapping.head.append(reinterpret_cast<const char*>(field), end - field);
  }
  const uint32_t size =
      htobe32(wrapping.head.size() - kPrefixSize + piece_size + wrapping.tail.size());
  memcpy(&wrapping.head[1], &size, sizeof size);
  return wrapping;
}

}  // namespace

void PartWriter::Add(PartKind kind, Channel::Message message) {
  if (ended_) return;
  if (message != nullptr) backlog_ += message->size();
  queue_.push_back({kind, std::move(message)});
}

void PartWriter::End() {
  ended_ = true;
  queue_.clear();
  backlog_ = 0;
}

size_t PartWriter::Take(std::span<char> room) {
  size_t used = 0;
  while (!queue_.empty() && used < room.size()) {
    const Outgoing& next = queue_.front();
    const std::optional<Framing> framing =
        next.kind == PartKind::kWelcome ? Framing::kProtobuf : framing_;
    if (!framing) break;
    if (framing == Framing::kProtobuf &&
        (next.kind == PartKind::kGoodbye || next.kind == PartKind::kFarewell)) {
      End();
      break;
    }
    const std::string_view rest =
        next.message != nullptr ? std::string_view(*next.message).substr(offset_) : "";
    const std::string_view piece = rest.substr(0, kMaxPieceSize);
    const bool last = piece.size() == rest.size();
    const auto [head, tail] =
        Wrap(*framing, last ? next.kind : PartKind::kMore, offset_ == 0, piece.size());

    size_t skipped = taken_;
    for (const std::string_view bytes : {std::string_view(head), piece, std::string_view(tail)}) {
      const size_t skip = std::min(skipped, bytes.size());
      const size_t count = bytes.copy(room.data() + used, room.size() - used, skip);
      skipped -= skip;
      used += count;
      taken_ += count;
    }
    if (taken_ < head.size() + piece.size() + tail.size()) break;
    taken_ = 0;
    backlog_ -= piece.size();
    offset_ = last ? 0 : offset_ + piece.size();
    if (last) queue_.pop_front();
  }
  return used;
}

absl::Status PartReader::Add(std::string_view bytes) {
  absl::Status status;
  while (!bytes.empty() && status.ok()) {
    if (in_piece_) {
      const std::string_view taken = bytes.substr(0, missing_);
      bytes.remove_prefix(taken.size());
      message_ += taken;
      missing_ -= taken.size();
    } else {
      head_ += bytes.front();
      bytes.remove_prefix(1);
      if (head_.size() >= kPrefixSize) status = ReadHead();
    }
    if (status.ok() && in_piece_ && missing_ == 0) status = EndPart();
  }
  return status;
}

absl::Status PartReader::End() {
  if (!head_.empty() || kind_ == PartKind::kMore) {
    return absl::DataLossError("the peer ended the call within a message");
  }
  complete_.push_back({PartKind::kGoodbye, ""});
  return absl::OkStatus();
}

// Begins the piece, if the head is complete.
absl::Status PartReader::ReadHead() {
  if (head_[0] == 1) return absl::UnimplementedError("the peer sent a compressed message");
  uint32_t size = 0;
  memcpy(&size, &head_[1], sizeof size);
  size = be32toh(size);
  if (head_[0] != 0 || size == 0) return Malformed();
  const std::string_view begun = std::string_view(head_).substr(kPrefixSize);
  if (begun.empty()) return absl::OkStatus();
  if (!framing_) {
    const bool tagged = static_cast<PartTag>(begun[0]) >= PartTag::kAdmitted;
    framing_ = tagged ? Framing::kProtobuf : Framing::kPlain;
  }
  if (framing_ == Framing::kProtobuf) return ReadField(begun, size);
  // A plain part has no head, so that byte was the first of its piece, or its kind.
  absl::Status status = BeginPiece(size - 1, kMaxPieceSize);
  message_ += begun;
  return status;
}

absl::Status PartReader::ReadField(std::string_view field, size_t part_size) {
  if (field.size() == 1 || (field.back() & 0x80) != 0) {
    return field.size() < std::min(part_size, kMaxFieldHeadSize) ? absl::OkStatus() : Malformed();
  }
  uint64_t number = 0;
  for (size_t i = field.size() - 1; i > 0; --i) number = number << 7 | (field[i] & 0x7f);

  const auto tag = static_cast<PartTag>(field[0]);
  const size_t size = part_size - field.size();
  const bool continues = tag == PartTag::kPiece || tag == PartTag::kLastPiece;
  const bool whole = tag == PartTag::kMessage || tag == PartTag::kNegotiation;
  const bool welcome = tag == PartTag::kAdmitted && number == 1 && size == 0;
  if (!welcome && !((continues || whole) && number == size)) return Malformed();
  if (kind_ == PartKind::kMore && !continues) return Malformed();
  kind_ = tag == PartTag::kPiece ? PartKind::kMore : PartKind::kLast;
  if (welcome) kind_ = PartKind::kWelcome;
  // A generated stub may well send a large message in one part.
  return BeginPiece(size, kMaxMessageSize);
}

absl::Status PartReader::BeginPiece(size_t size, size_t limit) {
  if (size > std::min(limit, kMaxMessageSize - message_.size())) {
    return absl::DataLossError("the peer sent an oversized message");
  }
  // The size is only a claim so far. A plain part needs a byte more, for its kind.
  if (message_.empty()) message_.reserve(std::min(size, kMaxPieceSize) + 1);
  missing_ = size;
  in_piece_ = true;
  return absl::OkStatus();
}

absl::Status PartReader::EndPart() {
  head_.clear();
  in_piece_ = false;
  if (framing_ == Framing::kPlain) {
    kind_ = static_cast<PartKind>(message_.back());
    message_.pop_back();
    if (kind_ < PartKind::kWelcome || kind_ > PartKind::kFarewell) return Malformed();
  }
  if (kind_ != PartKind::kMore) complete_.push_back({kind_, std::exchange(message_, {})});
  return absl::OkStatus();
}

}  // namespace mvx
