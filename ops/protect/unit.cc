#include "ops/protect/unit.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace mvx {
namespace {

std::pair<std::string, std::string> SplitAssignment(const std::string& line) {
  std::pair<std::string, std::string> parts = absl::StrSplit(line, absl::MaxSplits('=', 1));
  absl::StripAsciiWhitespace(&parts.first);
  absl::StripAsciiWhitespace(&parts.second);
  return parts;
}

// Drops comments, and joins each line that ends in a backslash with the next.
std::vector<std::string> LogicalLines(const std::string& text) {
  std::vector<std::string> lines(1);
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StripLeadingAsciiWhitespace(line).find_first_of("#;") == 0) continue;
    std::string& current = lines.back().append(line.begin(), line.end());
    const size_t backslashes = current.size() - (current.find_last_not_of('\\') + 1);
    if (backslashes % 2 == 1) {
      current.back() = ' ';
    } else {
      lines.emplace_back();
    }
  }
  return lines;
}

}  // namespace

Unit::Unit(const std::string& shown, const std::string& files) {
  for (const absl::string_view line : absl::StrSplit(shown, '\n')) {
    auto [name, value] = SplitAssignment(std::string(line));
    // That is how systemd shows a filter that refuses nothing.
    if (value == "~") continue;
    // A list of commands has a line for each.
    std::string& setting = settings_[name];
    setting += (setting.empty() ? "" : "\n") + value;
  }
  std::string section;
  for (const std::string& line : LogicalLines(files)) {
    auto [name, value] = SplitAssignment(line);
    if (name.starts_with('[')) section = name;
    if (section != "[Service]") continue;
    if (value.empty()) {
      written_.erase(name);
    } else {
      written_[name].push_back(std::move(value));
    }
  }
}

std::string Unit::Setting(const std::string& name) const {
  const auto found = settings_.find(name);
  return found == settings_.end() ? "" : found->second;
}

std::vector<std::string> Unit::Written(const std::string& name) const {
  const auto found = written_.find(name);
  return found == written_.end() ? std::vector<std::string>() : found->second;
}

}  // namespace mvx
