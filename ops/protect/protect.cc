#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/flags/values.h"
#include "base/log.h"
#include "base/process/spawn.h"
#include "base/status.h"
#include "ops/commands.h"
#include "ops/protect/drop_in.h"
#include "proto/pki/credentials.h"

namespace mvx {
namespace {

constexpr char kUsage[] =
    "UNIT --followers HOST,... [FLAGS] [-- LEADER_FLAGS]\n\n"
    "Prints a drop-in that runs a systemd service under mvx-leader, and keeps as much of the\n"
    "service's hardening as it can. It restarts nothing, and replaces no file.";

struct Output {
  bool succeeded = false;
  std::string text;  // Of both streams.
};

absl::StatusOr<Output> Capture(std::vector<std::string> command) {
  constexpr size_t kMaxOutput = size_t{1} << 20;
  const std::string context = "cannot run " + command.front();
  const UniqueFd file(memfd_create("output", MFD_CLOEXEC));
  if (!file.valid()) return ErrnoError(context);
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup destroy = [&] { posix_spawn_file_actions_destroy(&actions); };
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, file.get(), stream);
  pid_t pid = 0;
  int status = 0;
  errno = posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  if (errno != 0 || waitpid(pid, &status, 0) != pid) return ErrnoError(context);
  MVX_ASSIGN_OR_RETURN(std::string text, ReadAt(file.get(), 0, kMaxOutput));
  absl::StripTrailingAsciiWhitespace(&text);
  return Output{status == 0, std::move(text)};
}

absl::StatusOr<Unit> ReadUnit(const std::string& name) {
  if (name.ends_with('@') || name.ends_with("@.service") ||
      name.find_first_of("*?[") != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat(Escape(name), " stands for many units.\nName one, such as NAME@INSTANCE."));
  }
  MVX_ASSIGN_OR_RETURN(const Output shown, Capture({"systemctl", "show", "--", name}));
  if (!shown.succeeded) {
    return absl::UnavailableError(
        absl::StrCat("cannot ask systemd about ", Escape(name), ":\n", shown.text));
  }
  // This fails for a unit that has no files, of which its settings say more.
  MVX_ASSIGN_OR_RETURN(const Output files, Capture({"systemctl", "cat", "--", name}));
  return Unit(shown.text, files.text);
}

// Has the leader read its flags, so that a mistake shows now and not when the service is down. Each
// value is joined to its flag, so none can be taken for a program to run.
absl::Status CheckFlags(const Protection& protection) {
  std::vector<std::string> command = {protection.leader, "--followers=" + protection.followers,
                                      "--min-followers=1"};
  for (const auto& [name, value] : protection.flags)
    command.push_back(value.empty() ? name : absl::StrCat(name, "=", value));
  command.emplace_back("--report=/dev/null");
  MVX_ASSIGN_OR_RETURN(const Output answer, Capture(command));
  if (absl::StrContains(answer.text, "no program was named")) return absl::OkStatus();
  return absl::InvalidArgumentError("the leader would not start with these flags:\n" + answer.text);
}

absl::Status Reload() {
  MVX_ASSIGN_OR_RETURN(const Output reloaded, Capture({"systemctl", "daemon-reload"}));
  if (reloaded.succeeded) return absl::OkStatus();
  return absl::UnavailableError("cannot reload systemd:\n" + reloaded.text);
}

absl::Status CheckInEffect(const std::string& name, const Protection& protection) {
  MVX_ASSIGN_OR_RETURN(const Unit unit, ReadUnit(name));
  if (unit.Setting("LoadState") == "loaded" &&
      absl::StrContains(unit.Setting("ExecStart"), "path=" + protection.leader)) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the drop-in had no effect on ", name,
                   ", so it was removed.\nRename any that sets ExecStart=",
                   " and comes after zz-mvx.conf in `systemctl cat ", name, "`."));
}

absl::Status Install(const Unit& unit, const Protection& protection, const std::string& text) {
  MVX_RETURN_IF_ERROR(LoadCredentials(protection.credentials, Role::kLeader).status());
  const std::string name = unit.Setting("Id");
  const std::filesystem::path path = DropInPath(unit);
  umask(022);
  const bool has_folder = mkdir(path.parent_path().c_str(), 0755) == 0 || errno == EEXIST;
  const UniqueFd file(has_folder ? open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)
                                 : -1);
  if (!file.valid()) {
    const char* remedy = errno == EEXIST ? "Move that file away first." : "Run this as root.";
    return absl::FailedPreconditionError(
        absl::StrCat(ErrnoError("cannot create " + path.string()).message(), ".\n", remedy));
  }
  absl::Cleanup undo = [&] {
    unlink(path.c_str());
    Reload().IgnoreError();
  };
  MVX_RETURN_IF_ERROR(WriteAll(file.get(), text));
  MVX_RETURN_IF_ERROR(Reload());
  MVX_RETURN_IF_ERROR(CheckInEffect(name, protection));
  std::move(undo).Cancel();

  const auto for_shell = [](const std::string& word) {
    return absl::StrContains(word, '\\') ? "'" + word + "'" : word;
  };
  const std::string restart = "systemctl restart " + for_shell(name);
  std::cout << text << "\nWrote that to " << path.string()
            << ". Read what it says of the hardening.\n"
            << "To apply it: " << restart << "\nTo undo it:  rm " << for_shell(path)
            << " && systemctl daemon-reload && " << restart << "\n";
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int> RunProtect(const std::vector<std::string>& arguments) {
  Protection protection;
  bool installs = false;
  FlagSet flags("mvxctl protect", kUsage);
  flags.Add("--followers", "HOST[:PORT],...", "Follower daemons; the default port is 7410",
            &protection.followers,
            [](const std::string& text) { return absl::StatusOr<std::string>(text); });
  flags.Add("--credentials", "DIR", "The leader's, from `mvxctl certs` (/etc/mvx)",
            &protection.credentials, ParsePath);
  flags.AddSwitch("--install", "Saves the drop-in and reloads systemd", &installs);
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments, FlagSet::Placement::kAnywhere);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  const std::vector<std::string>& words = line->operands;
  if (words.empty() || words[0].empty() || words[0].starts_with("--"))
    return flags.Mistake("no unit was named");
  if (protection.followers.empty()) return flags.Mistake("--followers is missing");
  const auto leader_flags = PairLeaderFlags({words.begin() + 1, words.end()});
  if (!leader_flags.ok()) return flags.Mistake(std::string(leader_flags.status().message()));

  protection.flags = *leader_flags;
  std::error_code error;
  protection.credentials = std::filesystem::absolute(protection.credentials, error);
  MVX_ASSIGN_OR_RETURN(protection.leader, FindCompanion("leader", "mvx-leader"));
  MVX_ASSIGN_OR_RETURN(protection.mvxctl, FindCompanion("ops", "mvxctl"));
  MVX_RETURN_IF_ERROR(CheckFlags(protection));
  MVX_ASSIGN_OR_RETURN(const Unit unit, ReadUnit(words[0]));
  MVX_ASSIGN_OR_RETURN(const std::string text, ComposeDropIn(unit, protection));
  MVX_RETURN_IF_ERROR(installs ? Install(unit, protection, text) : WriteAll(STDOUT_FILENO, text));
  return EXIT_SUCCESS;
}

}  // namespace mvx
