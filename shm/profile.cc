#include "shm/profile.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/log.h"

namespace mvx {

namespace {

constexpr char kFormat[] = "mvx-shm-profile";
constexpr char kVersion[] = "1";
constexpr size_t kHashDigits = 64;

bool ParseAddress(std::string_view text, uint64_t& address) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, address, 16);
  return parsed.ec == std::errc() && parsed.ptr == end;
}

}  // namespace

absl::StatusOr<ShmProfile> ShmProfile::Parse(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  ShmProfile profile;
  size_t number = 0;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(text.data(), text.size()), '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty() || words[0].starts_with('#')) continue;
    if (words[0] == kFormat && words.size() == 2) {
      if (words[1] != kVersion) {
        return absl::InvalidArgumentError(absl::StrCat("it has format version ", Escape(words[1]),
                                                       ", and this mvx reads version ", kVersion));
      }
      profile.has_header_ = true;
      continue;
    }
    if (!profile.has_header_) {
      return absl::InvalidArgumentError(
          absl::StrCat("it does not begin with \"", kFormat, " ", kVersion, "\""));
    }
    uint64_t address = 0;
    if (words.size() < 2 || words[0].size() != kHashDigits ||
        !std::ranges::all_of(words[0], absl::ascii_isxdigit) || !ParseAddress(words[1], address)) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", number, " is not a SHA-256 and a hexadecimal address"));
    }
    profile.files_[absl::HexStringToBytes(words[0])].insert(address);
  }
  return profile;
}

std::string ShmProfile::Header() { return absl::StrCat(kFormat, " ", kVersion, "\n"); }

const std::set<uint64_t>* ShmProfile::SitesOf(const std::string& sha256) const {
  const auto found = files_.find(sha256);
  return found != files_.end() ? &found->second : nullptr;
}

std::string ShmProfile::Add(const std::string& sha256, std::string_view name, uint64_t address) {
  if (!files_[sha256].insert(address).second) return "";
  return absl::StrFormat("%s %#x %s\n", absl::BytesToHexString(sha256), address, Escape(name));
}

}  // namespace mvx
