#include "proto/transport/grpc_parts.h"

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace mvx {

namespace {

// A byte that says whether the part is compressed, which it never is, and then its size.
constexpr size_t kPrefixSize = 5;
constexpr size_t kMaxPieceSize = size_t{1} << 20;

absl::Status Malformed() { return absl::DataLossError("the peer sent a malformed message"); }

}  // namespace

void PartWriter::Add(PartKind kind, Channel::Message message) {
  if (message != nullptr) backlog_ += message->size();
  queue_.push_back({kind, std::move(message)});
}

size_t PartWriter::Take(std::span<char> room) {
  size_t used = 0;
  while (!queue_.empty() && used < room.size()) {
    const Outgoing& next = queue_.front();
    const std::string_view rest =
        next.message != nullptr ? std::string_view(*next.message).substr(offset_) : "";
    const std::string_view piece = rest.substr(0, kMaxPieceSize);
    const bool last = piece.size() == rest.size();
    const auto kind = static_cast<char>(last ? next.kind : PartKind::kMore);
    char prefix[kPrefixSize] = {};
    const uint32_t size = htobe32(piece.size() + 1);
    memcpy(prefix + 1, &size, sizeof size);

    size_t skipped = taken_;
    for (std::string_view bytes : {{prefix, kPrefixSize}, piece, {&kind, 1}}) {
      const size_t skip = std::min(skipped, bytes.size());
      const size_t count = bytes.copy(room.data() + used, room.size() - used, skip);
      skipped -= skip;
      used += count;
      taken_ += count;
    }
    if (taken_ < kPrefixSize + piece.size() + 1) break;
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
    const bool in_prefix = prefix_.size() < kPrefixSize;
    const std::string_view taken =
        bytes.substr(0, in_prefix ? kPrefixSize - prefix_.size() : missing_);
    bytes.remove_prefix(taken.size());
    if (in_prefix) {
      prefix_ += taken;
      if (prefix_.size() == kPrefixSize) status = BeginPart();
    } else {
      message_ += taken;
      missing_ -= taken.size();
      if (missing_ == 0) status = EndPart();
    }
  }
  return status;
}

absl::Status PartReader::BeginPart() {
  uint32_t size = 0;
  memcpy(&size, &prefix_[1], sizeof size);
  missing_ = be32toh(size);
  if (prefix_[0] != 0 || missing_ == 0) return Malformed();
  if (missing_ - 1 > std::min(kMaxPieceSize, kMaxMessageSize - message_.size())) {
    return absl::DataLossError("the peer sent an oversized message");
  }
  if (message_.empty()) message_.reserve(missing_);
  return absl::OkStatus();
}

absl::Status PartReader::EndPart() {
  prefix_.clear();
  const auto kind = static_cast<PartKind>(message_.back());
  message_.pop_back();
  if (kind < PartKind::kWelcome || kind > PartKind::kFarewell) return Malformed();
  if (kind != PartKind::kMore) complete_.push_back({kind, std::exchange(message_, {})});
  return absl::OkStatus();
}

}  // namespace mvx
