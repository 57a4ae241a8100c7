#ifndef MVX_LEADER_DESTINATIONS_H_
#define MVX_LEADER_DESTINATIONS_H_

#include "absl/status/status.h"
#include "leader/options.h"

namespace mvx {

// Refuses flags that would make mvx write two things to one file, or over the program's output. If
// one of them is the report, that is called off.
absl::Status CheckDestinations(LeaderOptions& options);

}  // namespace mvx

#endif  // MVX_LEADER_DESTINATIONS_H_
