// What mvxctl shows a person of a live run. All of it is printable ASCII.

#ifndef MVX_OPS_CONTROL_TEXT_H_
#define MVX_OPS_CONTROL_TEXT_H_

#include <string>

#include "leader/report/report.h"

namespace mvx {

// The output of `mvxctl status`.
std::string StatusText(const Report& run, const std::string& phase);

}  // namespace mvx

#endif  // MVX_OPS_CONTROL_TEXT_H_
