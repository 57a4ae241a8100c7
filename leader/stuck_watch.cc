#include "leader/stuck_watch.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace mvx {

absl::Status StuckWatch::Look(const Progress& progress, Clock::time_point now) {
  constexpr auto kVerdictPatience = std::chrono::seconds(60);
  // A request gets the first to be heard, and counts for the second.
  constexpr auto kGrace = std::chrono::seconds(3);
  constexpr auto kRequestLife = 2 * kVerdictPatience;

  const Progress before = std::exchange(last_, progress);
  const bool was_awaited = before.verified_batch + 1 < before.open_batch;
  if (!was_awaited || progress.verified_batch != before.verified_batch) verified_at_ = now;
  if (progress.requests_to_end != before.requests_to_end) requested_at_ = now;
  std::string reason = progress.starvation;
  if (reason.empty() && now - verified_at_ >= kVerdictPatience)
    reason = "the followers answer, but have verified nothing for a minute";

  if (reason.empty() != reason_.empty()) {
    reason_ = reason;
    ledger_.ShowStuck(reason);
    if (reason.empty()) {
      LogNotice("the run makes progress again.", {{"event", "unstuck"}});
    } else {
      LogWarning(absl::StrCat("the run is stuck: ", reason, ".\nSIGTERM ends it."),
                 {{"event", "stuck"}});
    }
  }
  const Clock::duration age = now - requested_at_;
  if (reason.empty() || progress.requests_to_end == 0 || age < kGrace || age > kRequestLife)
    return absl::OkStatus();
  return absl::AbortedError(
      absl::StrCat("the program was told to end and could not, as ", reason, ". It was killed."));
}

}  // namespace mvx
