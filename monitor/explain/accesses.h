// Says how two variants' accesses to external shared memory differ.

#ifndef MVX_MONITOR_EXPLAIN_ACCESSES_H_
#define MVX_MONITOR_EXPLAIN_ACCESSES_H_

#include <string_view>

#include "monitor/explain/explain.h"

namespace mvx {

// `leaders` is whatever record the leader has next, and `followers` an access with all its data.
void ExplainAccesses(std::string_view leaders, std::string_view followers, const Clues& clues,
                     bool pointers, wire::Divergence& divergence);

}  // namespace mvx

#endif  // MVX_MONITOR_EXPLAIN_ACCESSES_H_
