#ifndef MVX_LEADER_OUTPUTS_PAYLOAD_H_
#define MVX_LEADER_OUTPUTS_PAYLOAD_H_

#include <string>

#include "leader/outputs/file.h"

namespace mvx {

// Takes the bytes that the call would send from a file or a pipe, just as the call would. Takes
// none if the call cannot be held, or if they are more than `room`.
std::string TakePayload(const FileCall& call, size_t room);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_PAYLOAD_H_
