#ifndef MVX_MONITOR_PARTIAL_TEXT_H_
#define MVX_MONITOR_PARTIAL_TEXT_H_

#include <string>

#include "proto/partial.pb.h"

namespace mvx {

// What the event says that the leader does, for reports and transcripts.
std::string DescribePartial(const wire::PartialEvent& event);

}  // namespace mvx

#endif  // MVX_MONITOR_PARTIAL_TEXT_H_
