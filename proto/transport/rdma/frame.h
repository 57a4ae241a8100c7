#ifndef MVX_PROTO_TRANSPORT_RDMA_FRAME_H_
#define MVX_PROTO_TRANSPORT_RDMA_FRAME_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "proto/transport/rdma/cipher.h"

// What one end writes into the other's ring. A frame is a header and a piece of a message, and
// takes one RDMA write.
//
// The piece is sealed under a key that all of the sender's connections share, so that they can all
// send the same bytes. The header is sealed under the connection's own key, with its position in
// the stream for a nonce, and vouches for the piece. So no frame can be dropped, repeated or moved
// to another connection.

namespace mvx::rdma {

// The version of the formats in this file and in negotiation.proto.
inline constexpr uint32_t kTransportVersion = 1;

enum class FrameKind : uint32_t {
  kMore = 1,     // A piece of a message that the next piece continues.
  kLast = 2,     // A whole message, or its last piece.
  kCredit = 3,   // Only a header.
  kGoodbye = 4,  // No piece follows. Each end answers the other's with its own.
};

struct FrameHeader {
  FrameKind kind = {};
  uint32_t piece_size = 0;
  // The position up to which the sender has emptied its own ring.
  uint64_t consumed = 0;
  // Zero without encryption.
  uint64_t piece_nonce = 0;
  Tag piece_tag = {};
  Tag tag = {};

  // What `tag` covers.
  std::string_view fields() const {
    return {reinterpret_cast<const char*>(this), sizeof(*this) - sizeof(tag)};
  }
};
static_assert(std::has_unique_object_representations_v<FrameHeader>);

inline constexpr size_t kMaxPieceSize = size_t{16} << 10;
inline constexpr size_t kRingSize = size_t{512} << 10;

// Every frame uses up a receive request. With frames no smaller than this, room in the ring implies
// that there is one, and a single credit serves for both.
inline constexpr size_t kFrameUnit = 1024;
inline constexpr size_t kMaxFramesInRing = kRingSize / kFrameUnit;

// How far a frame advances the position.
constexpr size_t FrameSpan(size_t piece_size) {
  return (sizeof(FrameHeader) + piece_size + kFrameUnit - 1) / kFrameUnit * kFrameUnit;
}

// A frame begins at its position modulo kRingSize. One that would wrap runs on past the end.
inline constexpr size_t kRingMemorySize = kRingSize + FrameSpan(kMaxPieceSize);

// The keys of one direction.
struct FrameKeys {
  Key header;
  Key piece;
};

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_FRAME_H_
