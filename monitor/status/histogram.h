#ifndef MVX_MONITOR_STATUS_HISTOGRAM_H_
#define MVX_MONITOR_STATUS_HISTOGRAM_H_

#include <chrono>

#include "prometheus/histogram.h"

namespace mvx {

// Counts durations, in buckets from 25 microseconds to 10 seconds. Safe from any thread.
class Histogram : public prometheus::Histogram {
 public:
  Histogram()
      : prometheus::Histogram({25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01,
                               0.025, 0.05, 0.1, 0.25, 1, 2.5, 10}) {}

  void Observe(std::chrono::duration<double> time) { prometheus::Histogram::Observe(time.count()); }
};

}  // namespace mvx

#endif  // MVX_MONITOR_STATUS_HISTOGRAM_H_
