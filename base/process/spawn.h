#ifndef MVX_BASE_PROCESS_SPAWN_H_
#define MVX_BASE_PROCESS_SPAWN_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace mvx {

// Where a process started by SpawnCompanion finds its socket.
inline constexpr int kCompanionSocket = 3;

// A process of mvx's own that serves this one. The caller reaps it.
struct Companion {
  pid_t pid = 0;
  UniqueFd socket;
};

// Starts `path`, joined to the caller by a Unix socket pair of `socket_type`. It gets a session of
// its own, out of the terminal's reach, default signal handling, and none of the caller's
// descriptors but standard error. It is killed when the calling *thread* ends.
absl::StatusOr<Companion> SpawnCompanion(const std::string& path,
                                         const std::vector<std::string>& arguments,
                                         int socket_type);

// In a companion: takes that socket, and makes it close-on-exec.
absl::StatusOr<UniqueFd> TakeCompanionSocket();

}  // namespace mvx

#endif  // MVX_BASE_PROCESS_SPAWN_H_
