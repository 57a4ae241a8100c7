// What the leader and both followers of a join agree on. See docs/joining.md.

#ifndef MVX_PROTO_JOIN_H_
#define MVX_PROTO_JOIN_H_

#include <cstddef>
#include <cstdint>

namespace mvx {

// A snapshot or a core travels in pieces, and only a few are on their way at a time. That bounds
// the leader's memory, and how long a verdict or a batch can wait behind them.
inline constexpr size_t kMaxPieceSize = size_t{260} << 10;
inline constexpr uint64_t kPiecesInFlight = 8;

// The most bytes of events that a joiner may have left to verify.
inline constexpr uint64_t kMaxJoinLag = uint64_t{2} << 30;

}  // namespace mvx

#endif  // MVX_PROTO_JOIN_H_
