// Which segments and files the patterns of a flag mean.

#ifndef MVX_SHM_NAMES_H_
#define MVX_SHM_NAMES_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mvx {

// What an operator may call the file that /proc calls `path`. `folder` is where mvx was started.
std::vector<std::string> NamesOfFile(std::string_view path, std::string_view folder);

// The same for a System V segment.
std::vector<std::string> NamesOfSystemV(int id, int key);

bool MatchesAny(std::span<const std::string> patterns, std::span<const std::string> names);

// Patterns for files. One that leads through a symbolic link also stands for where it leads.
class PathPatterns {
 public:
  explicit PathPatterns(const std::vector<std::string>& patterns = {});

  bool empty() const { return patterns_.empty(); }
  // Whether that very pattern was given.
  bool Has(std::string_view pattern) const;
  // `path` is what /proc calls the file.
  bool Match(std::string_view path) const {
    return !empty() && MatchesAny(patterns_, NamesOfFile(path, folder_));
  }

 private:
  std::vector<std::string> patterns_;
  std::string folder_;
};

}  // namespace mvx

#endif  // MVX_SHM_NAMES_H_
