#ifndef MVX_BASE_CLOCK_H_
#define MVX_BASE_CLOCK_H_

#include <chrono>

namespace mvx {

// The clock for every timeout and interval. Setting the time of day does not move it.
using Clock = std::chrono::steady_clock;

}  // namespace mvx

#endif  // MVX_BASE_CLOCK_H_
