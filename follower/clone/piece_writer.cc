#include "follower/clone/piece_writer.h"

#include <algorithm>
#include <cstring>

#include "kernel/layout.h"
#include "proto/join.h"

namespace mvx {

namespace {

// No less than what a Content takes besides its bytes.
constexpr size_t kContentOverhead = 32;
static_assert(PieceWriter::kRoom + kPageSize <= kMaxPieceSize);

bool IsZeros(std::string_view page) {
  static const char zeros[kPageSize] = {};
  return memcmp(page.data(), zeros, page.size()) == 0;
}

}  // namespace

void PieceWriter::AddState(std::string_view state) {
  for (bool ends = false; !ends;) {
    piece_.set_state(std::string(state.substr(0, kRoom)));
    state.remove_prefix(piece_.state().size());
    piece_.set_ends_state(ends = state.empty());
    Emit(false);
  }
}

void PieceWriter::Add(snapshot::Content place, std::string_view bytes, bool over_zeros) {
  while (!bytes.empty()) {
    const auto is_left_out = [&](size_t at) {
      return over_zeros && IsZeros(bytes.substr(at, kPageSize));
    };
    const bool left_out = is_left_out(0);
    size_t size = kPageSize;
    while (size < std::min(bytes.size(), kRoom) && is_left_out(size) == left_out) size += kPageSize;
    size = std::min(size, bytes.size());
    if (!left_out) Append(place, bytes.substr(0, size));
    place.set_offset(place.offset() + size);
    bytes.remove_prefix(size);
  }
}

void PieceWriter::Append(snapshot::Content& place, std::string_view bytes) {
  if (size_ + bytes.size() + kContentOverhead > kMaxPieceSize) Emit(false);
  size_ += bytes.size() + kContentOverhead;
  snapshot::Content& content = *piece_.add_contents() = place;
  content.set_bytes(bytes.data(), bytes.size());
}

void PieceWriter::Emit(bool last) {
  std::string bytes = piece_.SerializeAsString();
  piece_.Clear();
  size_ = 0;
  emit_(std::move(bytes), last);
}

}  // namespace mvx
