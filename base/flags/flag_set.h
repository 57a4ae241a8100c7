// The parser is our own, as Abseil's flags are global and exit on a mistake, which the leader has
// to report.

#ifndef MVX_BASE_FLAGS_FLAG_SET_H_
#define MVX_BASE_FLAGS_FLAG_SET_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace mvx {

inline constexpr char kVersion[] = "0.1.0";

struct CommandLine {
  // The words that are not flags.
  std::vector<std::string> operands;
  // Set by --help and --version: print it on standard output, and do nothing else.
  std::optional<std::string> answer;
};

// The flags of one command. Both "--name value" and "--name=value" work, the last use of a flag
// counts, and "--" ends the flags.
class FlagSet {
 public:
  enum class Placement : uint8_t { kFlagsFirst, kAnywhere };

  // `usage` follows the command's name in the help, and may go on to describe it.
  FlagSet(std::string command, std::string usage);

  // `parse` takes the text and returns a StatusOr, whose value is assigned to `target`. A flag with
  // no `help` is for mvx's own use and is not listed.
  template <typename Target, typename Parser>
  void Add(std::string name, std::string placeholder, std::string help, Target* target,
           Parser parse) {
    flags_.push_back({std::move(name), std::move(placeholder), std::move(help),
                      [target, parse = std::move(parse)](const std::string& text) {
                        auto value = parse(text);
                        if (!value.ok()) return value.status();
                        *target = *std::move(value);
                        return absl::OkStatus();
                      }});
  }

  void AddSwitch(std::string name, std::string help, bool* target);

  // Returns the first mistake, but applies the flags after it too: one may say where to report it.
  absl::StatusOr<CommandLine> Parse(const std::vector<std::string>& arguments,
                                    Placement placement = Placement::kFlagsFirst) const;

  // An error that states `cause` and points to the help.
  absl::Status Mistake(const std::string& cause) const;

 private:
  struct Flag {
    std::string name;
    std::string placeholder;  // Empty for a switch.
    std::string help;
    std::function<absl::Status(const std::string&)> set;
  };

  absl::Status Apply(const std::vector<std::string>& arguments, size_t& index) const;
  std::string Help() const;

  std::string command_;
  std::string usage_;
  std::vector<Flag> flags_;
};

}  // namespace mvx

#endif  // MVX_BASE_FLAGS_FLAG_SET_H_
