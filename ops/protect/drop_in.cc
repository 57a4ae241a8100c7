#include "ops/protect/drop_in.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "proto/run_name.h"

namespace mvx {
namespace {

constexpr const char* kCredentialFiles[] = {"ca.pem", "cert.pem", "key.pem"};

// What the leader, its control server and the code that it maps into the program call. None of it
// is in @privileged or @resources.
constexpr char kLeadersCalls[] =
    "@basic-io @file-system @io-event @ipc @network-io @process @signal @sync \\\n"
    "    ioctl flock kcmp madvise mremap sendfile setsid splice sysinfo tee uname vmsplice "
    "\\\n"
    "    pidfd_getfd ptrace seccomp userfaultfd";

// A command line of systemd. The prefixes are the characters before the program, such as "+".
struct Command {
  std::string prefixes;
  std::string words;
};

Command SplitPrefixes(std::string line) {
  const size_t first = line.find_first_of("\"'") == 0 ? 1 : 0;
  const size_t count = line.find_first_not_of("@-:+!", first) - first;
  std::string prefixes = line.substr(first, count);
  return {std::move(prefixes), line.erase(first, count)};
}

// Makes systemd take `text` as one word, and expand no specifier in it.
std::string Quote(const std::string& text) {
  const std::string escaped = absl::StrReplaceAll(absl::CEscape(text), {{"%", "%%"}});
  const bool is_plain = escaped.find_first_of(" \\;") == std::string::npos;
  return is_plain ? escaped : absl::StrCat("\"", escaped, "\"");
}

// The unit's name in a form that suits both --name and a folder.
std::string RunName(const Unit& unit) {
  std::string name = unit.Setting("Id");
  name.erase(name.rfind('.'));
  std::ranges::replace_if(name, [](char c) { return c == '\\' || c == ':'; }, '_');
  return name;
}

bool RunsAsRoot(const Unit& unit) {
  const std::string user = unit.Setting("User");
  return (user.empty() || user == "root" || user == "0") && unit.Setting("DynamicUser") != "yes";
}

// Root reads /etc itself, and so sees renewed credentials. systemd copies them for anybody else.
bool NeedsCopyOfCredentials(const Unit& unit, const Protection& protection) {
  return !RunsAsRoot(unit) || !protection.credentials.starts_with("/etc/");
}

absl::Status CheckUnit(const Unit& unit, const Protection& protection) {
  const auto refuse = [&](const std::string& cause, const std::string& remedy) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot protect ", unit.Setting("Id"), ": ", cause, ".\n", remedy));
  };
  const std::string state = unit.Setting("LoadState");
  if (state == "not-found")
    return refuse("there is no such unit", "See `systemctl list-unit-files --type service`.");
  if (state != "loaded") return refuse("its state is " + state, "See `systemctl status`.");
  if (!unit.Setting("Id").ends_with(".service"))
    return refuse("it is not a service", "Name the service that it starts.");
  if (unit.Setting("NeedDaemonReload") == "yes")
    return refuse("its files have changed", "Run `systemctl daemon-reload` first.");

  const std::vector<std::string> commands = unit.Written("ExecStart");
  if (commands.size() != 1 || absl::StrContains(unit.Setting("ExecStart"), '\n')) {
    return refuse(commands.empty() ? "it has no ExecStart=" : "its ExecStart= has several commands",
                  "A leader runs one program. Put the commands in a script, and start that.");
  }
  if (absl::StrContains(commands[0], "mvx-leader")) {
    return refuse("it runs under mvx-leader already",
                  "To change its flags, edit the file that `systemctl cat` shows them in.");
  }
  if (absl::StrContains(SplitPrefixes(commands[0]).prefixes, '@')) {
    return refuse("its ExecStart= gives the program another name with \"@\"",
                  "The leader cannot do that. Start the program by a link of that name.");
  }
  if (!unit.Setting("RootDirectory").empty() || !unit.Setting("RootImage").empty()) {
    return refuse("it has a root folder of its own, where mvx may be missing",
                  "Install mvx there, and write the drop-in as deployment.md describes.");
  }
  if (!NeedsCopyOfCredentials(unit, protection)) return absl::OkStatus();
  for (const char* kind :
       {"LoadCredential", "LoadCredentialEncrypted", "SetCredential", "SetCredentialEncrypted"}) {
    for (const std::string& credential : unit.Written(kind)) {
      const std::string name = credential.substr(0, credential.find(':'));
      if (std::ranges::count(kCredentialFiles, name) != 0)
        return refuse("it has a credential named " + name + ", as mvx does", "Rename the unit's.");
    }
  }
  return absl::OkStatus();
}

// A paragraph of the drop-in. Every change has its reason above it.
std::string Change(const std::string& reason, const std::vector<std::string>& lines) {
  return absl::StrCat("\n# ", absl::StrReplaceAll(reason, {{"\n", "\n# "}}), "\n",
                      absl::StrJoin(lines, "\n"), lines.empty() ? "" : "\n");
}

std::string ReadyWhen(const std::string& type) {
  if (type.starts_with("notify")) return "program";
  return type == "forking" ? "forked" : "started";
}

std::string StartLines(const Unit& unit, const Protection& protection) {
  Command command = SplitPrefixes(unit.Written("ExecStart").front());
  const bool ignored_failure = std::erase(command.prefixes, '-') != 0;
  const auto argument = [&](const std::string& text) {
    if (absl::StrContains(command.prefixes, ':')) return Quote(text);
    return absl::StrReplaceAll(Quote(text), {{"$", "$$"}});
  };
  const std::string name = RunName(unit);
  std::vector<LeaderFlag> flags = {
      {"--name", name.substr(0, kMaxRunName)},
      {"--followers", argument(protection.followers)},
      {"--min-followers", "1"},
      {"--credentials",
       NeedsCopyOfCredentials(unit, protection) ? "%d" : argument(protection.credentials)},
      {"--ready", ReadyWhen(unit.Setting("Type"))},
      {"--control", "/run/mvx/" + name + "/control.sock"},
      {"--report", "/var/log/mvx/" + name + "/report.json"}};
  for (const LeaderFlag& given : protection.flags) {
    std::erase_if(flags, [&](const LeaderFlag& flag) { return flag.name == given.name; });
    flags.push_back({given.name, argument(given.value)});
  }

  std::string line = "ExecStart=" + command.prefixes + Quote(protection.leader);
  for (const auto& [flag, value] : flags)
    absl::StrAppend(&line, " \\\n    ", flag, value.empty() ? "" : " ", value);
  return Change(absl::StrCat("The unit's own command, with the leader in front.",
                             ignored_failure ? " Its \"-\" would hide a divergence." : ""),
                {"ExecStart=", line + " \\\n    -- " + command.words});
}

std::string SupervisionLines(const Unit& unit) {
  const std::string type = unit.Setting("Type");
  std::vector<std::string> lines;
  if (type == "simple" || type == "exec" || type == "idle" || type == "forking")
    lines.emplace_back("Type=notify");
  if (unit.Setting("NotifyAccess") == "none") lines.emplace_back("NotifyAccess=main");
  lines.emplace_back("PIDFile=");
  std::string text =
      Change("The leader is the main process. It reports readiness and the run's health.", lines);
  if (unit.Setting("KillMode") == "control-group")
    text += Change("The leader passes signals on, and the program should get each once.",
                   {"KillMode=mixed"});
  const std::string kills = unit.Setting("KillMode");
  if (kills == "process" || kills == "none" ||
      (type == "oneshot" && unit.Setting("RemainAfterExit") == "yes")) {
    text += Change(
        "WARNING: no process of the program can outlive the leader. If this unit leaves any\n"
        "behind on purpose, systemd will wait for those when it starts or stops it.",
        {});
  }
  text += Change("A restart after a divergence would give an attacker another try.",
                 {absl::StrCat("RestartPreventExitStatus=", kExitDiverged)});
  if (unit.Setting("Restart") != "no" && unit.Setting("RestartUSec") == "100ms")
    text += Change("Keep trying while the followers are down, within the start limit.",
                   {"RestartSec=5"});
  return text;
}

// Adds a folder that systemd makes for the unit's user. `kind` is "Runtime" or "Logs".
std::vector<std::string> FolderLines(const Unit& unit, const std::string& kind,
                                     const std::string& parent) {
  const std::string setting = kind + "Directory";
  const std::string added = setting + "=mvx/" + RunName(unit);
  const std::vector<std::string> own =
      absl::StrSplit(unit.Setting(setting), ' ', absl::SkipEmpty());
  if (own.empty()) return {added, setting + "Mode=0700"};
  // systemd would append the new folder to the variable by which the program finds its own.
  const std::string variable = absl::AsciiStrToUpper(kind) + "_DIRECTORY=";
  if (absl::StrContains(unit.Setting("Environment"), variable)) return {added};
  return {added, "Environment=" + Quote(variable + parent + absl::StrJoin(own, ":" + parent))};
}

std::string FileLines(const Unit& unit, const Protection& protection) {
  std::string text = Change("For the control socket.", FolderLines(unit, "Runtime", "/run/")) +
                     Change("For the report.", FolderLines(unit, "Logs", "/var/log/"));
  if (!NeedsCopyOfCredentials(unit, protection)) return text;
  const std::string folder = absl::StrReplaceAll(protection.credentials, {{"%", "%%"}});
  std::vector<std::string> lines;
  for (const char* file : kCredentialFiles)
    lines.push_back(absl::StrCat("LoadCredential=", file, ":", folder, "/", file));
  return text + Change("A copy of the leader's credentials that the service can read.", lines);
}

std::string FilterLines(const Unit& unit) {
  std::string text;
  if (!unit.Setting("SystemCallFilter").empty()) {
    text += Change("The leader's own calls. mvx passes none of the last three on for the program.",
                   {absl::StrCat("SystemCallFilter=", kLeadersCalls)});
  }
  if (!unit.Setting("RestrictAddressFamilies").empty() ||
      !unit.Written("RestrictAddressFamilies").empty()) {
    text += Change("The leader needs the first three. libc tries the last when it looks up a name.",
                   {"RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK"});
  }
  return text;
}

std::string AccessLines(const Unit& unit, const Protection& protection) {
  std::string text;
  if (!unit.Setting("NoExecPaths").empty()) {
    text += Change("The leader, and the server of its control socket.",
                   {"ExecPaths=" + Quote(protection.leader) + " " + Quote(protection.mvxctl)});
  }
  const std::string capabilities = unit.Setting("CapabilityBoundingSet");
  const auto has = [&](const char* name) { return absl::StrContains(capabilities, name); };
  const std::string prefixes = SplitPrefixes(unit.Written("ExecStart").front()).prefixes;
  if ((RunsAsRoot(unit) || absl::StrContains(prefixes, '!')) &&
      (has("cap_setuid") || has("cap_setgid")) && !(has("cap_sys_ptrace") && has("cap_kill"))) {
    text += Change("The leader has to read and signal a program that has become another user.",
                   {"CapabilityBoundingSet=CAP_SYS_PTRACE CAP_KILL"});
  }
  if (unit.Setting("PrivateNetwork") == "yes")
    text += Change("The leader has to reach its followers.", {"PrivateNetwork=no"});
  if (!unit.Setting("IPAddressDeny").empty())
    text +=
        Change("The unit has IPAddressDeny=. Add the followers' addresses to IPAddressAllow=.", {});
  return text;
}

}  // namespace

absl::StatusOr<std::vector<LeaderFlag>> PairLeaderFlags(const std::vector<std::string>& words) {
  std::vector<LeaderFlag> flags;
  for (const std::string& word : words) {
    if (word.starts_with("--") && word != "--") {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(word, absl::MaxSplits('=', 1));
      flags.push_back({parts.first, parts.second});
    } else if (!flags.empty() && flags.back().value.empty() && word != "--") {
      flags.back().value = word;
    } else {
      return absl::InvalidArgumentError(Escape(word) + " is not a flag of mvx-leader");
    }
  }
  return flags;
}

// Drop-ins apply in the order of their names, and this one has to follow override.conf.
std::string DropInPath(const Unit& unit) {
  return "/etc/systemd/system/" + unit.Setting("Id") + ".d/zz-mvx.conf";
}

absl::StatusOr<std::string> ComposeDropIn(const Unit& unit, const Protection& protection) {
  MVX_RETURN_IF_ERROR(CheckUnit(unit, protection));
  // Such a unit cannot wait for the network, which waits for it.
  const bool starts_early = absl::StrContains(unit.Setting("Before"), "network");
  return absl::StrCat(
      "# Runs ", unit.Setting("Id"), " under mvx. `mvxctl protect` wrote this, to be saved as\n# ",
      DropInPath(unit), "\n\n",
      starts_early ? "" : "[Unit]\nWants=network-online.target\nAfter=network-online.target\n\n",
      "[Service]", StartLines(unit, protection), SupervisionLines(unit),
      FileLines(unit, protection), FilterLines(unit), AccessLines(unit, protection));
}

}  // namespace mvx
