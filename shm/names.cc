#include "shm/names.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace mvx {

std::vector<std::string> NamesOfFile(std::string_view path, std::string_view folder) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  std::vector<std::string> names = {std::string(path),
                                    std::string(path.substr(path.rfind('/') + 1))};
  const auto add_without = [&](const std::string& start, const char* instead) {
    if (path.starts_with(start)) names.push_back(instead + std::string(path.substr(start.size())));
  };
  // The names that shm_open, sem_open and memfd_create were given.
  add_without("/dev/shm/", "/");
  add_without("/dev/shm/sem.", "/");
  add_without("/memfd:", "");
  const std::string inside = std::string(folder) + (folder.ends_with('/') ? "" : "/");
  add_without(inside, "");
  add_without(inside, "./");
  return names;
}

std::vector<std::string> NamesOfSystemV(int id, int key) {
  const auto bits = static_cast<unsigned>(key);
  return {absl::StrCat("sysv:", id), absl::StrFormat("sysv:0x%08x", bits),
          absl::StrFormat("/SYSV%08x", bits), absl::StrFormat("SYSV%08x", bits)};
}

bool MatchesAny(std::span<const std::string> patterns, std::span<const std::string> names) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    });
  });
}

PathPatterns::PathPatterns(const std::vector<std::string>& patterns) : patterns_(patterns) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  folder_ = fs::current_path(ignored);
  for (const std::string& pattern : patterns)
    patterns_.push_back(fs::weakly_canonical(fs::path(folder_) / pattern, ignored));
}

bool PathPatterns::Has(std::string_view pattern) const {
  return std::ranges::count(patterns_, pattern) != 0;
}

}  // namespace mvx
