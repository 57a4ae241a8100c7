#include <unistd.h>

#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/exit_status.h"
#include "base/flags/flag_set.h"
#include "base/log.h"
#include "base/log_writer.h"
#include "base/process/startup.h"
#include "base/status.h"
#include "ops/commands.h"

namespace mvx {
namespace {

struct Command {
  const char* name;
  // Null for a command that only mvx itself runs.
  const char* summary;
  absl::StatusOr<int> (*run)(const std::vector<std::string>& arguments);
};

constexpr Command kCommands[] = {
    {"certs", "Issues the credentials by which leaders and followers know each other", RunCerts},
    {"doctor", "Checks this host and each follower", RunDoctor},
    {"protect", "Puts a systemd service under mvx", RunProtect},
    {"status", "Shows a live run and its followers", RunStatusCommand},
    {"follower", "Adds a follower to a live run, or removes one", RunFollowerCommand},
    {"replay", "Runs a follower against a recording", RunReplay},
    {"dump", "Prints a recording in the manner of strace", RunDump},
    {"scan", "Lists how a program synchronises, and says which thread mode suits it", RunScan},
    {"serve-control", nullptr, RunControlServer},
};

std::string Usage() {
  std::string usage = "COMMAND [ARGUMENTS]\n\nCommands, each with its own --help:";
  for (const Command& command : kCommands) {
    if (command.summary == nullptr) continue;
    absl::StrAppendFormat(&usage, "\n  %-8s %s", command.name, command.summary);
  }
  return usage;
}

absl::StatusOr<int> Dispatch(const std::vector<std::string>& arguments) {
  const FlagSet flags("mvxctl", Usage());
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  const std::vector<std::string>& words = line->operands;
  if (words.empty()) return flags.Mistake("no command was named");
  MVX_RETURN_IF_ERROR(ReturnToCallersFolder());
  for (const Command& command : kCommands) {
    if (words.front() == command.name) return command.run({words.begin() + 1, words.end()});
  }
  return flags.Mistake("unknown command " + Escape(words.front()));
}

}  // namespace
}  // namespace mvx

int main(int argc, char** argv) {
  mvx::ClaimInheritedDescriptors();
  mvx::InitLog("mvxctl", /*verbose=*/false);
  const absl::StatusOr<int> status = mvx::Dispatch({argv + 1, argv + argc});
  if (!status.ok()) mvx::LogError(std::string(status.status().message()));
  std::cout.flush();
  // Other threads may still be running, so static destructors must not.
  mvx::FlushLogAndExit(status.value_or(mvx::kExitFailed));
}
