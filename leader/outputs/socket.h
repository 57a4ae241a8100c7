#ifndef MVX_LEADER_OUTPUTS_SOCKET_H_
#define MVX_LEADER_OUTPUTS_SOCKET_H_

#include <memory>

#include "leader/outputs/file.h"

namespace mvx {

// A socket. Sends are held for connected TCP sockets, and wait for the followers on all others.
std::unique_ptr<File> MakeSocketFile(RunFiles& run, FileId id, UniqueFd duplicate);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_SOCKET_H_
