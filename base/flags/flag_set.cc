#include "base/flags/flag_set.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/log.h"

namespace mvx {

FlagSet::FlagSet(std::string command, std::string usage)
    : command_(std::move(command)), usage_(std::move(usage)) {}

void FlagSet::AddSwitch(std::string name, std::string help, bool* target) {
  flags_.push_back({std::move(name), "", std::move(help), [target](const std::string&) {
                      *target = true;
                      return absl::OkStatus();
                    }});
}

absl::StatusOr<CommandLine> FlagSet::Parse(const std::vector<std::string>& arguments,
                                           Placement placement) const {
  CommandLine line;
  absl::Status status;
  bool flags_ended = false;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string& word = arguments[index];
    if (flags_ended || word.size() < 2 || word.front() != '-') {
      line.operands.push_back(word);
      if (placement == Placement::kFlagsFirst) flags_ended = true;
    } else if (word == "--") {
      flags_ended = true;
    } else if (word == "--help" || word == "-h") {
      return CommandLine{{}, Help()};
    } else if (word == "--version") {
      return CommandLine{{}, absl::StrCat(command_, " ", kVersion, "\n")};
    } else {
      status.Update(Apply(arguments, index));
    }
  }
  if (!status.ok()) return status;
  return line;
}

absl::Status FlagSet::Mistake(const std::string& cause) const {
  return absl::InvalidArgumentError(absl::StrCat(cause, ".\nSee `", command_, " --help`."));
}

// Leaves `index` at the last word that belongs to the flag.
absl::Status FlagSet::Apply(const std::vector<std::string>& arguments, size_t& index) const {
  const std::string& word = arguments[index];
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  const auto flag = std::ranges::find(flags_, name, &Flag::name);
  if (flag == flags_.end()) return Mistake("unknown flag " + Escape(name));

  std::string value;
  if (flag->placeholder.empty()) {
    if (equals != std::string::npos) return Mistake(name + " takes no value");
  } else if (equals != std::string::npos) {
    value = word.substr(equals + 1);
  } else if (index + 1 < arguments.size() && !arguments[index + 1].starts_with("--")) {
    value = arguments[++index];
  } else {
    return Mistake(absl::StrCat(name, " needs a value: ", flag->placeholder));
  }
  absl::Status status = flag->set(value);
  if (status.ok()) return status;
  return Mistake(absl::StrCat("bad ", name, " \"", Escape(value), "\": ", status.message()));
}

std::string FlagSet::Help() const {
  std::string text = absl::StrCat("Usage: ", command_, " ", usage_, "\n\nFlags:\n");
  const auto list = [&text](const std::string& form, const std::string& help) {
    absl::StrAppendFormat(&text, "  %-28s %s\n", form, help);
  };
  for (const Flag& flag : flags_) {
    if (!flag.help.empty()) list(absl::StrCat(flag.name, " ", flag.placeholder), flag.help);
  }
  list("--help", "Prints this text");
  list("--version", "Prints the version");
  return text;
}

}  // namespace mvx
