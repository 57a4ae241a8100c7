#include "leader/task/active_rings.h"

#include <bit>
#include <iterator>

namespace mvx {

void ActiveRings::Activate(ThreadId thread) {
  const Key key = {BitOf(thread), thread};
  resting_.erase(key);
  active_.insert(key);
}

void ActiveRings::Forget(ThreadId thread) {
  resting_.erase({BitOf(thread), thread});
  active_.erase({BitOf(thread), thread});
}

void ActiveRings::ActivateWoken() {
  for (size_t word = 0; word < std::size(page_.woken_rings); ++word) {
    if (page_.woken_rings[word].load() == 0) continue;
    for (uint64_t bits = page_.woken_rings[word].exchange(0); bits != 0; bits &= bits - 1) {
      const auto bit = static_cast<uint16_t>(64 * word + std::countr_zero(bits));
      for (auto key = resting_.lower_bound({bit, ThreadId{}});
           key != resting_.end() && key->first == bit;) {
        active_.insert(resting_.extract(key++));
      }
    }
  }
}

void ActiveRings::Visit(absl::FunctionRef<bool(ThreadId)> drain) {
  // A bit is set after its record, so one that is cleared here has that drained below.
  if (!resting_.empty()) ActivateWoken();
  for (auto key = active_.begin(); key != active_.end();) {
    const auto visited = key++;
    if (!drain(visited->second)) resting_.insert(active_.extract(visited));
  }
}

}  // namespace mvx
