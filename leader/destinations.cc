#include "leader/destinations.h"

#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "kernel/proc.h"

namespace mvx {

namespace {

namespace fs = std::filesystem;

// Where a file would be created, also through a link that leads nowhere yet.
fs::path Resolved(const fs::path& path) {
  std::error_code ignored;
  const fs::path absolute = fs::absolute(path, ignored);
  const fs::path target = fs::read_symlink(absolute, ignored);
  return fs::weakly_canonical(target.empty() ? absolute : absolute.parent_path() / target, ignored);
}

// Any number of outputs may go to a pipe, a terminal or /dev/null.
bool IsOneFile(const fs::path& first, const fs::path& second) {
  std::error_code ignored;
  if (fs::is_other(first, ignored)) return false;
  if (fs::equivalent(first, second, ignored)) return true;
  const fs::path resolved = Resolved(first);
  return !resolved.empty() && resolved == Resolved(second);
}

}  // namespace

absl::Status CheckDestinations(LeaderOptions& options) {
  struct Destination {
    std::string flag;
    std::string path;
  };
  std::vector<Destination> all = {{"--report", options.report},
                                  {"--record", options.record},
                                  {"--evidence", options.evidence},
                                  {"--control", options.control},
                                  {"--shm-profile", options.run.shm_profile},
                                  {"--partial-learn", options.run.partial_learn}};
  std::erase_if(all, [](const Destination& one) { return one.path.empty(); });
  const auto refuse = [&options](const Destination& one, const std::string& other) {
    if (one.flag == "--report") options.report.clear();
    return absl::InvalidArgumentError(absl::StrCat(one.flag, " and ", other, " are both ",
                                                   Escape(one.path),
                                                   ".\nGive each a path of its own."));
  };
  for (auto one = all.begin(); one != all.end(); ++one) {
    for (auto other = one + 1; other != all.end(); ++other) {
      if (IsOneFile(one->path, other->path)) return refuse(*one, other->flag);
    }
    // A report is only appended to standard output or error.
    const auto is_at = [&](int fd) { return IsOneFile(one->path, DescriptorPath(getpid(), fd)); };
    if (one->flag == "--report" && (is_at(STDOUT_FILENO) || is_at(STDERR_FILENO))) continue;
    for (const int fd : options.run.inherited_descriptors) {
      if (is_at(fd)) return refuse(*one, absl::StrCat("the program's descriptor ", fd));
    }
  }
  return absl::OkStatus();
}

}  // namespace mvx
