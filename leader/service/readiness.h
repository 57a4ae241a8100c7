#ifndef MVX_LEADER_SERVICE_READINESS_H_
#define MVX_LEADER_SERVICE_READINESS_H_

#include <chrono>
#include <cstdint>
#include <optional>

#include "base/clock.h"

namespace mvx {

// --ready.
enum class ReadyWhen : uint8_t { kAuto, kProgram, kForked, kStarted };

// What the program has done that may show it to be ready.
struct Readiness {
  bool IsReady(ReadyWhen when, Clock::time_point now) const {
    // A program that sends notices sends its first one by then.
    constexpr auto kAfterListening = std::chrono::milliseconds(500);
    constexpr auto kAfterStart = std::chrono::seconds(3);
    if (has_said_so || when == ReadyWhen::kProgram) return has_said_so;
    if (when == ReadyWhen::kStarted) return started.has_value();
    if (when == ReadyWhen::kForked) return has_forked;
    return !sends_notices && (has_forked || (listened && now - *listened >= kAfterListening) ||
                              (started && now - *started >= kAfterStart));
  }

  std::optional<Clock::time_point> started = {};
  std::optional<Clock::time_point> listened = {};
  bool has_forked = false;
  bool sends_notices = false;
  bool has_said_so = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_SERVICE_READINESS_H_
