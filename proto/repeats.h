// A server reads and sends the same files again and again. Long data that comes a third time does
// not travel: both ends have kept it on a numbered shelf, and the leader names that. Followers
// still compare every byte. Only whole pieces match, so unlike compression this lets nobody guess a
// secret byte by byte from the size of the traffic.

#ifndef MVX_PROTO_REPEATS_H_
#define MVX_PROTO_REPEATS_H_

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "proto/wire.pb.h"

namespace mvx {

inline constexpr size_t kShelfCount = 256;
inline constexpr size_t kShelfSize = size_t{32} << 10;

// The leader's end. Followers must get all the chunks that pass through it, in order.
class RepeatRemover {
 public:
  // `chunk` has whole records.
  void Shorten(wire::Chunk& chunk);

 private:
  struct Shelf {
    std::string bytes;
    // A hash of some of the last piece that belonged here.
    size_t last_seen = 0;
  };

  // Returns whether `piece` can be left out at `offset`.
  bool Offer(std::string_view piece, size_t offset, wire::Chunk& chunk);

  std::array<Shelf, kShelfCount> shelves_;
};

// A follower's end.
class RepeatRestorer {
 public:
  // False if the chunk is damaged, or would be larger than a ring.
  bool Restore(wire::Chunk& chunk);

 private:
  std::array<std::string, kShelfCount> shelves_;
};

}  // namespace mvx

#endif  // MVX_PROTO_REPEATS_H_
