#ifndef MVX_OPS_COMMANDS_H_
#define MVX_OPS_COMMANDS_H_

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/flags/flag_set.h"

namespace mvx {

// The commands of mvxctl. Each takes the words after its name, and returns the exit status or the
// reason why it could not do its job.
absl::StatusOr<int> RunCerts(const std::vector<std::string>& arguments);
absl::StatusOr<int> RunControlServer(const std::vector<std::string>& arguments);
absl::StatusOr<int> RunDoctor(const std::vector<std::string>& arguments);
absl::StatusOr<int> RunDump(const std::vector<std::string>& arguments);
absl::StatusOr<int> RunFollowerCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> RunProtect(const std::vector<std::string>& arguments);
absl::StatusOr<int> RunReplay(const std::vector<std::string>& arguments);
absl::StatusOr<int> RunScan(const std::vector<std::string>& arguments);
absl::StatusOr<int> RunStatusCommand(const std::vector<std::string>& arguments);

// Ends a command whose line has a mistake, or asks only for --help or --version.
inline absl::StatusOr<int> AnswerOrMistake(const absl::StatusOr<CommandLine>& line) {
  if (!line.ok()) return line.status();
  std::cout << line->answer.value_or("");
  return EXIT_SUCCESS;
}

}  // namespace mvx

#endif  // MVX_OPS_COMMANDS_H_
