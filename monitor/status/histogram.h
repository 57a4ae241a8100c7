#ifndef MVX_MONITOR_STATUS_HISTOGRAM_H_
#define MVX_MONITOR_STATUS_HISTOGRAM_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace mvx {

// Counts durations. One thread adds to it, without a locked instruction, and any may read it.
class Histogram {
 public:
  // Upper bounds, in microseconds. One more bucket takes the rest.
  static constexpr std::array<int64_t, 16> kBounds = {
      25,     50,     100,    250,     500,     1'000,     2'500,     5'000,
      10'000, 25'000, 50'000, 100'000, 250'000, 1'000'000, 2'500'000, 10'000'000};

  void Observe(std::chrono::nanoseconds duration) {
    const int64_t microseconds = std::chrono::ceil<std::chrono::microseconds>(duration).count();
    Add(buckets_[std::ranges::lower_bound(kBounds, microseconds) - kBounds.begin()], 1);
    Add(nanoseconds_, duration.count());
  }

  uint64_t bucket(size_t index) const { return buckets_[index].load(std::memory_order_relaxed); }
  double seconds() const { return static_cast<double>(nanoseconds_.load()) / 1e9; }

 private:
  static void Add(std::atomic<uint64_t>& counter, uint64_t amount) {
    counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  std::array<std::atomic<uint64_t>, kBounds.size() + 1> buckets_ = {};
  std::atomic<uint64_t> nanoseconds_ = 0;
};

}  // namespace mvx

#endif  // MVX_MONITOR_STATUS_HISTOGRAM_H_
