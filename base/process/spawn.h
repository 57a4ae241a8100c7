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
// Where it finds the descriptor that it was given besides, if any.
inline constexpr int kCompanionExtra = 4;

// A process of mvx's own that serves this one. The caller reaps it.
struct Companion {
  pid_t pid = 0;
  UniqueFd socket;
};

// Starts `path`, joined to the caller by a Unix socket pair of `socket_type`. It gets a session of
// its own, out of the terminal's reach, default signal handling, and none of the caller's
// descriptors but standard error and `extra`. It is killed when the calling *thread* ends.
absl::StatusOr<Companion> SpawnCompanion(const std::string& path,
                                         const std::vector<std::string>& arguments, int socket_type,
                                         int extra = -1);

// The path of another of mvx's programs. An installed one lies beside this executable, and one that
// Bazel built in the sibling folder `package`.
absl::StatusOr<std::string> FindCompanion(const std::string& package, const std::string& name);

// In a companion: takes that socket, and makes it close-on-exec.
absl::StatusOr<UniqueFd> TakeCompanionSocket();

}  // namespace mvx

#endif  // MVX_BASE_PROCESS_SPAWN_H_
