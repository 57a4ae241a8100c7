#ifndef MVX_BASE_FLAGS_VALUES_H_
#define MVX_BASE_FLAGS_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"

// Parsers for the values of flags. An error says what was expected; FlagSet adds the rest.

namespace mvx {

// A positive, finite duration with its unit: "500ms", "1.5s", "1m30s".
absl::StatusOr<absl::Duration> ParseDuration(const std::string& text);

// A positive number of bytes: "4096", "16MiB", "1.5GB". "K", "M", "G" and "T" alone are binary.
absl::StatusOr<uint64_t> ParseSize(const std::string& text);

absl::StatusOr<double> ParseProbability(const std::string& text);

absl::StatusOr<std::string> ParsePath(const std::string& text);

// Items between commas, without the spaces around them. Empty ones do not count.
absl::StatusOr<std::vector<std::string>> ParseList(const std::string& text);

// A whole number from `least` to `most`.
struct CountParser {
  size_t least;
  size_t most;

  absl::StatusOr<size_t> operator()(const std::string& text) const;
};

// One of a few names, in any case.
template <typename T>
struct ChoiceParser {
  std::vector<std::pair<std::string, T>> choices;

  absl::StatusOr<T> operator()(const std::string& text) const {
    std::vector<std::string> names;
    for (const auto& [name, value] : choices) {
      if (absl::EqualsIgnoreCase(text, name)) return value;
      names.push_back(name);
    }
    return absl::InvalidArgumentError("expected one of: " + absl::StrJoin(names, ", "));
  }
};

}  // namespace mvx

#endif  // MVX_BASE_FLAGS_VALUES_H_
