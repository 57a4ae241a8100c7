#ifndef MVX_KERNEL_RANGE_MAP_H_
#define MVX_KERNEL_RANGE_MAP_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "kernel/layout.h"

namespace mvx {

// A value for each of some ranges of addresses that do not overlap.
template <typename T>
class RangeMap {
 public:
  struct Piece {
    Range range;
    T value;
  };

  void Set(Range range, T value) {
    Erase(range);
    if (range.size() != 0) pieces_.emplace(range.end, Piece{range, std::move(value)});
  }

  void Erase(Range range) {
    if (range.size() == 0) return;
    for (auto next = pieces_.upper_bound(range.start);
         next != pieces_.end() && next->second.range.start < range.end;) {
      Piece piece = std::move(next->second);
      next = pieces_.erase(next);
      if (piece.range.start < range.start) {
        pieces_.emplace(range.start, Piece{{piece.range.start, range.start}, piece.value});
      }
      if (piece.range.end > range.end) {
        pieces_.emplace(piece.range.end, Piece{{range.end, piece.range.end}, piece.value});
        return;
      }
    }
  }

  // Null if no piece holds `address`.
  const Piece* Find(uint64_t address) const {
    const auto next = pieces_.upper_bound(address);
    return next != pieces_.end() && next->second.range.Contains(address) ? &next->second : nullptr;
  }

  // Copies of the pieces, cut to `range`, in rising order.
  std::vector<Piece> Within(Range range = {0, ~uint64_t{0}}) const {
    std::vector<Piece> found;
    for (auto next = pieces_.upper_bound(range.start);
         next != pieces_.end() && next->second.range.start < range.end && range.size() != 0;
         ++next) {
      const Range whole = next->second.range;
      found.push_back({{std::max(whole.start, range.start), std::min(whole.end, range.end)},
                       next->second.value});
    }
    return found;
  }

  // The longest start of `range` that lies in one piece, or in none.
  Range FirstPart(Range range) const {
    const auto next = pieces_.upper_bound(range.start);
    if (next == pieces_.end()) return range;
    const Range piece = next->second.range;
    return {range.start,
            std::min(range.end, piece.Contains(range.start) ? piece.end : piece.start)};
  }

  bool empty() const { return pieces_.empty(); }

 private:
  // By their ends.
  std::map<uint64_t, Piece> pieces_;
};

}  // namespace mvx

#endif  // MVX_KERNEL_RANGE_MAP_H_
