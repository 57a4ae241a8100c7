#include "leader/outputs/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <cstdlib>
#include <string>
#include <utility>

#include "kernel/proc.h"
#include "leader/outputs/socket.h"

namespace mvx {

namespace {

int64_t FileSystemOf(const std::string& path) {
  struct statfs system = {};
  return statfs(path.c_str(), &system) == 0 ? system.f_type : 0;
}

// /dev/null, zero, full, random and urandom.
bool IsMemoryDevice(const struct stat& status) {
  const unsigned number = minor(status.st_rdev);
  return S_ISCHR(status.st_mode) && major(status.st_rdev) == 1 && number >= 3 && number <= 9;
}

// A regular file or a folder. It is written at once, and is an output only if it was inherited.
class StoredFile : public File {
 public:
  StoredFile(const RunFiles& run, const std::string& path, const struct stat& status)
      : File({.exists = true,
              .regular = S_ISREG(status.st_mode),
              .never_blocks = true,
              .outside = run.boundary.IsInherited({status.st_dev, status.st_ino})}) {
    if (status.st_nlink == 0) {
      if (ReadLink(path).starts_with(std::string("/memfd:") + kMapsSnapshotName + " "))
        facts_.maps = FileFacts::kMapsSnapshot;
    } else if (status.st_size == 0 && IsMapsOfRun(run, path)) {
      facts_.maps = FileFacts::kLiveMaps;
    }
  }

 private:
  static bool IsMapsOfRun(const RunFiles& run, const std::string& path) {
    const std::string name = ReadLink(path);
    if (!name.ends_with("maps") || FileSystemOf(path) != PROC_SUPER_MAGIC) return false;
    const size_t owner = name.rfind('/', name.rfind('/') - 1) + 1;
    return run.is_traced(static_cast<pid_t>(strtol(&name[owner], nullptr, 10)));
  }
};

}  // namespace

StreamFile::StreamFile(UniqueFd duplicate, bool outside)
    : File({.exists = true, .outside = outside}), duplicate_(std::move(duplicate)) {
  facts_.never_blocks = duplicate_.valid() && (fcntl(duplicate_.get(), F_GETFL) & O_NONBLOCK) != 0;
}

std::optional<int64_t> StreamFile::BeforeCall(const FileCall&) {
  // A duplicate that outlived a `close` by another thread would keep the file open.
  duplicate_.Reset();
  return std::nullopt;
}

std::unique_ptr<File> RunFiles::Identify(pid_t pid, pid_t tid, int fd) {
  const std::string path = DescriptorPath(tid, fd);
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    // The call will fail, or else this is something that nobody should send to unchecked.
    const bool suspect = errno != ENOENT;
    return std::make_unique<File>(FileFacts{.socket = suspect, .outside = suspect});
  }
  const FileId id = {status.st_dev, status.st_ino};
  const auto borrow = [&] { return BorrowDescriptor(pid, tid, fd).value_or(UniqueFd()); };
  if (S_ISSOCK(status.st_mode)) return MakeSocketFile(*this, id, borrow());
  // An eventfd, an epoll set or their kin, which some kernels show as regular files.
  if (!S_ISFIFO(status.st_mode) && status.st_size == 0 && FileSystemOf(path) == ANON_INODE_FS_MAGIC)
    return std::make_unique<StreamFile>(borrow(), boundary.IsInherited(id));
  if (IsMemoryDevice(status))
    return std::make_unique<File>(FileFacts{.exists = true, .never_blocks = true});
  if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
    return std::make_unique<StoredFile>(*this, path, status);
  return std::make_unique<StreamFile>(borrow(), !boundary.IsInside(id));
}

bool IsMemoryFile(pid_t tid, int fd) {
  const std::string path = DescriptorPath(tid, fd);
  return FileSystemOf(path) == PROC_SUPER_MAGIC && ReadLink(path).ends_with("/mem");
}

}  // namespace mvx
