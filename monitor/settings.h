#ifndef MVX_MONITOR_SETTINGS_H_
#define MVX_MONITOR_SETTINGS_H_

#include <cstdint>

namespace mvx {

enum class Outputs : uint8_t { kHeld, kDirect };
enum class Diversity : uint8_t { kNone, kCode, kFull };
enum class Threads : uint8_t { kSerial, kWallOfClocks, kPartialOrder, kTotalOrder };
enum class OnDivergence : uint8_t { kHalt, kAlert, kRestart };

}  // namespace mvx

#endif  // MVX_MONITOR_SETTINGS_H_
