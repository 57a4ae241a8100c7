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

// Any number of outputs may go to a pipe, a terminal or /dev/null.
bool IsOneFile(const fs::path& first, const fs::path& second) {
  std::error_code ignored;
  if (fs::is_other(first, ignored)) return false;
  return fs::equivalent(first, second, ignored) ||
         fs::weakly_canonical(fs::absolute(first, ignored), ignored) ==
             fs::weakly_canonical(fs::absolute(second, ignored), ignored);
}

}  // namespace

absl::Status CheckDestinations(const LeaderOptions& options) {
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
  const auto refuse = [](const Destination& one, const std::string& other) {
    return absl::InvalidArgumentError(absl::StrCat(one.flag, " and ", other, " are both ",
                                                   Escape(one.path),
                                                   ".\nGive each a path of its own."));
  };
  for (auto one = all.begin(); one != all.end(); ++one) {
    for (auto other = one + 1; other != all.end(); ++other) {
      if (IsOneFile(one->path, other->path)) return refuse(*one, other->flag);
    }
    // A report is only appended to those.
    for (const int fd : options.run.inherited_descriptors) {
      if (one->flag != "--report" && IsOneFile(one->path, DescriptorPath(getpid(), fd)))
        return refuse(*one, absl::StrCat("the program's descriptor ", fd));
    }
  }
  return absl::OkStatus();
}

}  // namespace mvx
