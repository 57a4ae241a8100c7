#include "base/flags/values.h"

#include <cmath>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace mvx {
namespace {

// Keeps sums of sizes, and deadlines in nanoseconds, far from overflow.
constexpr double kMaxSize = 0x1p60;
constexpr absl::Duration kMaxDuration = absl::Hours(24 * 3650);

// Returns 0 for an unknown unit.
double BytesPer(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t index = std::string_view("kmgt").find(unit.front());
  if (index == std::string_view::npos) return 0;
  unit.remove_prefix(1);
  if (unit.empty() || unit == "i" || unit == "ib") return std::pow(1024, index + 1);
  return unit == "b" ? std::pow(1000, index + 1) : 0;
}

std::string Normalize(const std::string& text) {
  std::string normal = absl::AsciiStrToLower(text);
  std::erase(normal, ' ');
  return normal;
}

}  // namespace

absl::StatusOr<absl::Duration> ParseDuration(const std::string& text) {
  absl::Duration duration;
  if (!absl::ParseDuration(Normalize(text), &duration) || duration <= absl::ZeroDuration() ||
      duration > kMaxDuration) {
    return absl::InvalidArgumentError("expected a positive duration, such as 500ms, 10s or 2m");
  }
  return duration;
}

absl::StatusOr<uint64_t> ParseSize(const std::string& text) {
  const std::string normal = Normalize(text);
  const std::string digits = normal.substr(0, normal.find_first_not_of("0123456789."));
  if (double number = 0; absl::SimpleAtod(digits, &number)) {
    const double bytes = number * BytesPer(normal.substr(digits.size()));
    if (bytes >= 1 && bytes <= kMaxSize) return static_cast<uint64_t>(bytes);
  }
  return absl::InvalidArgumentError("expected a positive size, such as 64KiB, 16MiB or 4GiB");
}

absl::StatusOr<double> ParseProbability(const std::string& text) {
  if (double number = 0; absl::SimpleAtod(text, &number) && number >= 0 && number <= 1) {
    return number;
  }
  return absl::InvalidArgumentError("expected a number from 0 to 1");
}

absl::StatusOr<std::string> ParsePath(const std::string& text) {
  if (text.empty()) return absl::InvalidArgumentError("expected a path");
  return text;
}

absl::StatusOr<std::vector<std::string>> ParseList(const std::string& text) {
  std::vector<std::string> items = absl::StrSplit(text, ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  if (items.empty()) return absl::InvalidArgumentError("expected at least one name");
  return items;
}

absl::StatusOr<size_t> CountParser::operator()(const std::string& text) const {
  if (size_t count = 0; absl::SimpleAtoi(text, &count) && count >= least && count <= most) {
    return count;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("expected a whole number from ", least, " to ", most));
}

}  // namespace mvx
