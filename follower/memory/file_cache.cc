#include "follower/memory/file_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/status.h"

namespace mvx {
namespace {

// Another layout takes another subfolder, so that two releases can share one cache.
constexpr char kLayout[] = "v1";
constexpr size_t kDigestSize = 32;

// Enough for the libraries that a script's commands load again and again. Each entry costs a
// descriptor.
constexpr uint64_t kMemorySizeLimit = uint64_t{256} << 20;
constexpr size_t kMemoryEntryLimit = 128;

constexpr int kEntryOpenFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

// Returns the folder for entries, or nothing if files in it could not be mapped executable.
std::string PrepareFolder(const std::string& root) {
  if (root.empty()) return "";
  std::string folder = absl::StrCat(root, "/", kLayout, "/");
  for (size_t end = folder.find('/', 1); end != std::string::npos;
       end = folder.find('/', end + 1)) {
    mkdir(folder.substr(0, end).c_str(), 0700);
  }
  struct statvfs mount = {};
  if (statvfs(folder.c_str(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) != 0) return "";
  return folder;
}

// Never waits: whoever holds the exclusive lock is about to remove the entry.
bool Pin(int fd) { return flock(fd, LOCK_SH | LOCK_NB) == 0; }

// The modification time is the time of last use, as atime is often not kept. The kernel's own
// stamps are too coarse to order the entries of one run.
void MarkUsed(int fd) {
  timespec now = {};
  clock_gettime(CLOCK_REALTIME, &now);
  const timespec times[] = {now, now};
  futimens(fd, times);
}

bool RemoveUnlessPinned(const std::string& path) {
  const UniqueFd file(open(path.c_str(), kEntryOpenFlags));
  return file.valid() && flock(file.get(), LOCK_EX | LOCK_NB) == 0 && unlink(path.c_str()) == 0;
}

// Before Linux 6.7 a sealed memfd allows a shared mapping only through a read-only descriptor.
UniqueFd ReopenReadOnly(int fd) {
  return UniqueFd(open(absl::StrCat("/proc/self/fd/", fd).c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace

FileCache::FileCache(const std::string& folder, uint64_t size_limit)
    : folder_(PrepareFolder(folder)), size_limit_(size_limit) {}

UniqueFd FileCache::Open(std::string_view sha256) {
  if (sha256.size() != kDigestSize) return {};
  UniqueFd file = OpenInMemory(sha256);
  if (!file.valid() && persistent()) file = OpenOnDisk(sha256);
  return file;
}

absl::StatusOr<UniqueFd> FileCache::Insert(std::string_view sha256, std::string_view content) {
  if (Sha256(content) != sha256) {
    return absl::DataLossError("a file from the leader does not match its digest");
  }
  if (persistent()) {
    if (UniqueFd file = StoreOnDisk(sha256, content); file.valid()) return file;
  }
  return StoreInMemory(sha256, content);
}

std::string FileCache::PathOf(std::string_view sha256) const {
  return folder_ + absl::BytesToHexString({sha256.data(), sha256.size()});
}

UniqueFd FileCache::OpenOnDisk(std::string_view sha256) const {
  const std::string path = PathOf(sha256);
  UniqueFd file(open(path.c_str(), kEntryOpenFlags));
  if (!file.valid() || !Pin(file.get())) return {};
  const absl::StatusOr<std::string> actual = Sha256OfFile(file.get());
  if (!actual.ok() || *actual != sha256) {
    unlink(path.c_str());
    return {};
  }
  MarkUsed(file.get());
  return file;
}

UniqueFd FileCache::StoreOnDisk(std::string_view sha256, std::string_view content) const {
  // Replacing an entry that another run has just stored would hide that run's pin.
  if (UniqueFd existing = OpenOnDisk(sha256); existing.valid()) return existing;
  if (!MakeRoom(content.size())) return {};

  // A draft that a crash leaves behind is unpinned, and so is evicted like any entry. Nothing is
  // synced, since an entry torn by a power cut fails its next check.
  std::string draft = folder_ + "draft-XXXXXX";
  const UniqueFd writable(mkostemp(draft.data(), O_CLOEXEC));
  if (!writable.valid()) return {};
  UniqueFd file(open(draft.c_str(), kEntryOpenFlags));
  if (!file.valid() || !Pin(file.get()) || !WriteAll(writable.get(), content).ok() ||
      fchmod(file.get(), 0400) != 0 || rename(draft.c_str(), PathOf(sha256).c_str()) != 0) {
    unlink(draft.c_str());
    return {};
  }
  MarkUsed(file.get());
  return file;
}

bool FileCache::MakeRoom(uint64_t size) const {
  if (size > size_limit_) return false;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder_.c_str()), closedir);
  if (listing == nullptr) return false;

  struct Entry {
    absl::Time used;
    uint64_t size;
    std::string name;
  };
  std::vector<Entry> entries;
  uint64_t total = size;
  while (const dirent* item = readdir(listing.get())) {
    struct stat status = {};
    if (fstatat(dirfd(listing.get()), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode)) {
      continue;
    }
    entries.push_back({absl::TimeFromTimespec(status.st_mtim),
                       static_cast<uint64_t>(status.st_size), item->d_name});
    total += entries.back().size;
  }
  if (total <= size_limit_) return true;

  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry& entry : entries) {
    if (RemoveUnlessPinned(folder_ + entry.name)) total -= entry.size;
    if (total <= size_limit_) return true;
  }
  return false;
}

UniqueFd FileCache::OpenInMemory(std::string_view sha256) {
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find(memory_, sha256, &MemoryEntry::sha256);
  if (entry == memory_.end()) return {};
  memory_.splice(memory_.begin(), memory_, entry);
  return ReopenReadOnly(entry->file.get());
}

absl::StatusOr<UniqueFd> FileCache::StoreInMemory(std::string_view sha256,
                                                  std::string_view content) {
  if (UniqueFd existing = OpenInMemory(sha256); existing.valid()) return existing;
  MVX_ASSIGN_OR_RETURN(UniqueFd sealed, SealedMemoryFile("mvx-file", content));
  UniqueFd file = ReopenReadOnly(sealed.get());
  if (!file.valid()) return ErrnoError("cannot reopen a file in memory");
  if (content.size() > kMemorySizeLimit) return file;

  const std::lock_guard lock(mutex_);
  memory_.push_front({std::string(sha256), std::move(sealed), content.size()});
  memory_size_ += content.size();
  while (memory_size_ > kMemorySizeLimit || memory_.size() > kMemoryEntryLimit) {
    memory_size_ -= memory_.back().size;
    memory_.pop_back();
  }
  return file;
}

}  // namespace mvx
