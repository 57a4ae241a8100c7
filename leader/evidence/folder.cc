#include "leader/evidence/folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace mvx {

namespace {

namespace fs = std::filesystem;

constexpr char kNameFormat[] = "%Y-%m-%d_%H.%M.%E6SZ";

bool IsIncident(const std::string& name) {
  absl::Time time;
  return absl::ParseTime(kNameFormat, name, &time, nullptr) &&
         name == absl::FormatTime(kNameFormat, time, absl::UTCTimeZone());
}

uint64_t SizeOf(const std::string& folder) {
  uint64_t size = 0;
  for (const std::string& name : NamesIn(folder)) {
    struct stat status = {};
    if (lstat(absl::StrCat(folder, "/", name).c_str(), &status) == 0) size += status.st_size;
  }
  return size;
}

}  // namespace

absl::StatusOr<EvidenceFolder> EvidenceFolder::Open(const std::string& path, uint64_t max_size) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all, error);
  if (!error && access(path.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  const std::string absolute = error ? "" : fs::canonical(path, error);
  if (!error) return EvidenceFolder(absolute, max_size);
  return absl::FailedPreconditionError(
      absl::StrCat("cannot keep evidence in ", Escape(path), ": ", error.message(),
                   ".\nGive --evidence a folder that this user can write to."));
}

uint64_t EvidenceFolder::MakeRoom() const {
  std::vector<std::string> incidents;
  for (const std::string& name : NamesIn(path_)) {
    if (IsIncident(name)) incidents.push_back(absl::StrCat(path_, "/", name));
  }
  std::ranges::sort(incidents);
  std::vector<uint64_t> sizes(incidents.size());
  std::ranges::transform(incidents, sizes.begin(), SizeOf);
  uint64_t total = std::accumulate(sizes.begin(), sizes.end(), uint64_t{0});
  for (size_t i = kFirstIncidents; i < incidents.size(); ++i) {
    if (kFirstIncidents + incidents.size() - i < kMaxIncidents && total < max_size_) break;
    std::error_code ignored;
    fs::remove_all(incidents[i], ignored);
    total -= sizes[i];
    LogNotice(absl::StrCat("removed the evidence in ", Escape(incidents[i]), " to make room."));
  }
  return total;
}

absl::StatusOr<EvidenceFolder::Place> EvidenceFolder::Add(absl::Time time) const {
  // The operator may have moved the whole folder away.
  MVX_RETURN_IF_ERROR(Open(path_).status());
  const bool has_room = MakeRoom() < max_size_;
  for (;; time += absl::Microseconds(1)) {
    const std::string path =
        absl::StrCat(path_, "/", absl::FormatTime(kNameFormat, time, absl::UTCTimeZone()));
    if (mkdir(path.c_str(), 0700) == 0) return Place{path, has_room};
    if (errno != EEXIST) return ErrnoError("cannot create " + Escape(path));
  }
}

}  // namespace mvx
