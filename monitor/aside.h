#ifndef MVX_MONITOR_ASIDE_H_
#define MVX_MONITOR_ASIDE_H_

#include <functional>

#include "monitor/bell.h"

namespace mvx {

// Runs `work`, which may take long, on another thread. The calling fiber waits for that, and the
// event loop goes on. The fiber may be ended meanwhile, so the work must own all that it uses.
void RunAside(Bell& bell, const std::function<void()>& work);

}  // namespace mvx

#endif  // MVX_MONITOR_ASIDE_H_
