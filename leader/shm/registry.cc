#include "leader/shm/registry.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "kernel/proc.h"
#include "shm/names.h"

namespace mvx {

SegmentRegistry::SegmentRegistry(const SegmentSetup& setup)
    : setup_(setup), folder_(ReadLink("/proc/self/cwd")) {}

std::shared_ptr<LeaderSource> SegmentRegistry::Open(Identity identity,
                                                    const std::vector<std::string>& names,
                                                    wire::ShmMapping& mapping) {
  std::erase_if(entries_, [&](const auto& entry) {
    if (entry.second.source.expired()) mapping.add_forgotten(entry.second.id);
    return entry.second.source.expired();
  });
  Entry& entry = entries_[identity];
  std::shared_ptr<LeaderSource> source = entry.source.lock();
  if (source == nullptr) {
    source = std::make_shared<LeaderSource>();
    source->id = ++last_id_;
    source->internal = MatchesAny(setup_.internal, names);
    entry = {source->id, source};
    LogInfo(absl::StrCat(Escape(names.front()), " is an ",
                         source->internal ? "internal" : "external", " shared segment."));
  }
  mapping.set_segment(source->id);
  mapping.set_internal(source->internal);
  return source;
}

absl::Status SegmentRegistry::OpenProfile() {
  constexpr size_t kMaxSize = size_t{64} << 20;
  const std::string& path = setup_.profile;
  if (path.empty()) return absl::OkStatus();
  const auto refuse = [&](absl::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot use the profile ", Escape(path), ": ", cause,
        ".\nGive --shm-profile a file that an earlier run has written, or a new one."));
  };
  constexpr int kFlags = O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | kFlags, 0644));
  const int error = errno;
  // One that has been installed with the program is used as it is.
  const bool writable = file.valid();
  if (!writable) file.Reset(open(path.c_str(), O_RDONLY | kFlags));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0) return refuse(strerror(error));
  if (!S_ISREG(status.st_mode)) return refuse("it is not a regular file");
  if (static_cast<size_t>(status.st_size) > kMaxSize) return refuse("it is larger than 64 MiB");
  const absl::StatusOr<std::string> text = ReadAt(file.get(), 0, status.st_size);
  absl::StatusOr<ShmProfile> parsed = text.ok() ? ShmProfile::Parse(*text) : text.status();
  if (!parsed.ok()) return refuse(parsed.status().message());
  profile_ = *std::move(parsed);
  if (!writable) return absl::OkStatus();
  profile_file_ = std::move(file);
  if (!text->empty() && !text->ends_with('\n')) profile_lacks_ = "\n";
  if (profile_.has_header()) return absl::OkStatus();
  const absl::Status written =
      WriteAll(profile_file_.get(), std::exchange(profile_lacks_, "") + ShmProfile::Header());
  return written.ok() ? written : refuse(written.message());
}

void SegmentRegistry::Remember(const MappedFile& file, uint64_t site) {
  if (!profile_file_.valid()) return;
  const std::string line = profile_.Add(file.sha256, file.name, site);
  if (line.empty()) return;
  const off_t size = lseek(profile_file_.get(), 0, SEEK_END);
  const absl::Status written =
      WriteAll(profile_file_.get(), std::exchange(profile_lacks_, "") + line);
  if (written.ok()) return;
  // Later runs would refuse half a line.
  if (size >= 0) std::ignore = ftruncate(profile_file_.get(), size);
  LogWarning(absl::StrCat("cannot add to the profile ", Escape(setup_.profile), ": ",
                          written.message(),
                          ".\nThe run goes on, and the next has to learn again."));
  profile_file_.Reset();
}

}  // namespace mvx
