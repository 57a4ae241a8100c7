#include "leader/partial/profile.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/log.h"

namespace mvx {

namespace {

constexpr char kProfileVersion[] = "1";
constexpr char kBlanks[] = " \t\r";

std::string_view WithoutBlanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string_view TakeWord(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(kBlanks));
  line = WithoutBlanks(line.substr(word.size()));
  return word;
}

std::optional<uint64_t> TakeNumber(std::string_view& line) {
  std::string_view word = TakeWord(line);
  if (word.starts_with("0x")) word.remove_prefix(2);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, 16);
  return error == std::errc() && end == word.end() ? std::optional(number) : std::nullopt;
}

bool AddTarget(std::string_view kind, std::string_view line, Profile::Targets& targets) {
  const std::optional<uint64_t> address = TakeNumber(line);
  if (!address) return false;
  if (kind == "function" || kind == "guarded") {
    (kind == "function" ? targets.functions : targets.guarded)[*address] = line;
    return true;
  }
  const std::optional<uint64_t> size = TakeNumber(line);
  if (kind != "object" || !size) return false;
  targets.objects.Set(Span(*address, *size), std::string(line));
  return true;
}

void AppendLine(std::string& text, const std::string& start, const std::string& name) {
  absl::StrAppend(&text, start, name.empty() ? "" : " ", name, "\n");
}

}  // namespace

absl::StatusOr<Profile> Profile::Parse(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  Profile profile;
  Targets* targets = nullptr;
  bool begun = false;
  bool ended = false;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
    std::string_view line = WithoutBlanks(whole);
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view kind = TakeWord(line);
    if (!begun) {
      if (kind != Profile::kMagic) break;
      if (line != kProfileVersion) {
        return absl::InvalidArgumentError(
            absl::StrCat("it has format version ", Escape(line.substr(0, 20)),
                         ", and this mvx reads version ", kProfileVersion));
      }
      begun = true;
    } else if (!ended && kind == "end") {
      ended = true;
    } else if (!ended && kind == "module" && !line.empty()) {
      const std::string id(TakeWord(line));
      targets = &profile.Of(id, std::string(line));
    } else if (ended || targets == nullptr || !AddTarget(kind, line, *targets)) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", number, " makes no sense: \"", Escape(whole.substr(0, 80)), "\""));
    }
  }
  if (!ended) return absl::InvalidArgumentError(begun ? "it is truncated" : "it is not a profile");
  return profile;
}

std::string Profile::ToText() const {
  std::string text = absl::StrCat(Profile::kMagic, " ", kProfileVersion, "\n");
  for (const auto& [id, targets] : modules_) {
    AppendLine(text, "module " + id, targets.name);
    for (const auto& [address, name] : targets.functions)
      AppendLine(text, absl::StrFormat("function 0x%x", address), name);
    for (const auto& [address, name] : targets.guarded)
      AppendLine(text, absl::StrFormat("guarded 0x%x", address), name);
    for (const auto& [range, name] : targets.objects.Within()) {
      AppendLine(text, absl::StrFormat("object 0x%x 0x%x", range.start, range.size()), name);
    }
  }
  return text + "end\n";
}

const Profile::Targets* Profile::Find(const std::string& id) const {
  const auto found = modules_.find(id);
  return found != modules_.end() ? &found->second : nullptr;
}

Profile::Targets& Profile::Of(const std::string& id, const std::string& name) {
  Targets& targets = modules_[id];
  targets.name = name;
  return targets;
}

std::string Profile::IdOf(const std::string& name) const {
  const auto found =
      std::ranges::find_if(modules_, [&](const auto& entry) { return entry.second.name == name; });
  return found != modules_.end() ? found->first : "";
}

}  // namespace mvx
