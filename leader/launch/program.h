#ifndef MVX_LEADER_LAUNCH_PROGRAM_H_
#define MVX_LEADER_LAUNCH_PROGRAM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

// What to pass to execve.
struct Program {
  std::string path;
  std::vector<std::string> arguments;
};

// Looks up the first word of `command` as a shell would, in the folders of `search_path`, which is
// null if PATH is unset. Fails with kNotFound if there is no such file, and with another code if
// there is one that cannot be executed.
absl::StatusOr<Program> FindProgram(std::vector<std::string> command, const char* search_path);

}  // namespace mvx

#endif  // MVX_LEADER_LAUNCH_PROGRAM_H_
