#ifndef MVX_MONITOR_TASK_MEETING_PLACE_H_
#define MVX_MONITOR_TASK_MEETING_PLACE_H_

#include <optional>

#include "monitor/task/task.h"

namespace mvx {

struct MeetingPlace {
  // It lies in a loop of a few instructions, which a tripwire makes several times slower.
  bool is_tight = false;
};

// Steps the interrupted thread to an instruction that suits a follower's tripwire. Fails if a call
// or a fault comes first, or none is near.
std::optional<MeetingPlace> StepToMeetingPlace(Task& task);

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_MEETING_PLACE_H_
