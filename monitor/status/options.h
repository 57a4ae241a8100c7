#ifndef MVX_MONITOR_STATUS_OPTIONS_H_
#define MVX_MONITOR_STATUS_OPTIONS_H_

#include <optional>

#include "base/flags/flag_set.h"
#include "base/log.h"
#include "proto/transport/endpoint.h"

namespace mvx {

// How an operator watches a leader or a follower.
struct StatusOptions {
  std::optional<Endpoint> listen;
  LogFormat log_format = LogFormat::kText;
};

void AddStatusFlags(FlagSet& flags, StatusOptions& options);

}  // namespace mvx

#endif  // MVX_MONITOR_STATUS_OPTIONS_H_
