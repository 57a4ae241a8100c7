#ifndef MVX_FOLLOWER_CLONE_PIECE_WRITER_H_
#define MVX_FOLLOWER_CLONE_PIECE_WRITER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "proto/snapshot.pb.h"

namespace mvx {

// Cuts a snapshot into pieces of at most kMaxPieceSize.
class PieceWriter {
 public:
  // The most that one Add should bring, so that it fills about one piece.
  static constexpr size_t kRoom = size_t{256} << 10;

  // `emit` may wait.
  explicit PieceWriter(std::function<void(std::string piece, bool last)> emit)
      : emit_(std::move(emit)) {}

  void AddState(std::string_view state);
  // `place` has the target, and the offset of the first byte. With `over_zeros` the target holds
  // zeros so far, so pages of those are left out.
  void Add(snapshot::Content place, std::string_view bytes, bool over_zeros);
  void Finish() { Emit(true); }

 private:
  void Append(snapshot::Content& place, std::string_view bytes);
  void Emit(bool last);

  const std::function<void(std::string, bool)> emit_;
  snapshot::Piece piece_;
  size_t size_ = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_PIECE_WRITER_H_
