// Finds out which kind of file a descriptor leads to.

#include <fcntl.h>
#include <linux/magic.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <utility>

#include "kernel/proc.h"
#include "leader/outputs/kinds/kinds.h"
#include "leader/outputs/kinds/socket.h"

namespace mvx {

namespace {

int64_t FileSystemOf(const std::string& path) {
  struct statfs system = {};
  return statfs(path.c_str(), &system) == 0 ? system.f_type : 0;
}

// As stat, but a network's file system answers from its cache, and so cannot stall the event loop.
bool LookAt(int folder, const char* path, struct stat& status) {
  struct statx found = {};
  if (statx(folder, path, AT_STATX_DONT_SYNC | AT_EMPTY_PATH,
            STATX_TYPE | STATX_INO | STATX_NLINK | STATX_SIZE, &found) != 0) {
    return false;
  }
  status.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor);
  status.st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor);
  status.st_ino = found.stx_ino;
  status.st_mode = found.stx_mode;
  status.st_nlink = found.stx_nlink;
  status.st_size = static_cast<off_t>(found.stx_size);
  return true;
}

// An eventfd, an epoll set or their kin, which some kernels show as regular files.
bool IsAnonymous(const std::string& path, const struct stat& status) {
  return status.st_size == 0 && ReadLink(path).starts_with("anon_inode:") &&
         FileSystemOf(path) == ANON_INODE_FS_MAGIC;
}

// /dev/null, zero, full, random and urandom.
bool IsMemoryDevice(const struct stat& status) {
  const unsigned number = minor(status.st_rdev);
  return S_ISCHR(status.st_mode) && major(status.st_rdev) == 1 &&
         (number == 3 || number == 5 || (number >= 7 && number <= 9));
}

// A folder, or a regular file that has no queue. If the program has opened it, it is written at
// once.
class StoredFile : public File {
 public:
  StoredFile(const RunFiles& run, const std::string& path, const struct stat& status)
      : File({.exists = true,
              .regular = S_ISREG(status.st_mode),
              .never_blocks = true,
              .outside = run.boundary.IsInherited({status.st_dev, status.st_ino})}) {
    facts_.stored = run.guards_files && facts_.regular && !facts_.outside;
    if (status.st_nlink == 0) {
      const std::string name = ReadLink(path);
      if (name.starts_with(std::string("/memfd:") + kMapsSnapshotName + " "))
        facts_.maps = FileFacts::kMapsSnapshot;
      if (name.starts_with(std::string("/memfd:") + kAuxvSnapshotName + " "))
        facts_.maps = FileFacts::kAuxvSnapshot;
    } else if (status.st_size == 0) {
      const std::string name = ReadLink(path);
      if ((name.ends_with("maps") || name.ends_with("/auxv")) && IsOfRun(run, path, name, status))
        facts_.maps = name.ends_with("maps") ? FileFacts::kLiveMaps : FileFacts::kLiveAuxv;
    }
  }

 private:
  static bool IsOfRun(const RunFiles& run, const std::string& path, const std::string& name,
                      const struct stat& status) {
    if (FileSystemOf(path) != PROC_SUPER_MAGIC) return false;
    // Another /proc may number the processes differently, so any of its files may be the run's.
    if (struct stat own = {}; stat("/proc/self/maps", &own) != 0 || own.st_dev != status.st_dev)
      return true;
    const size_t owner = name.rfind('/', name.rfind('/') - 1) + 1;
    return run.boundary.IsTraced(static_cast<pid_t>(strtol(&name[owner], nullptr, 10)));
  }
};

std::unique_ptr<File> IdentifySocket(FoundFile found) {
  const int socket = found.duplicate.get();
  const int type = SocketOption(socket, SOL_SOCKET, SO_TYPE);
  const int family = SocketOption(socket, SOL_SOCKET, SO_DOMAIN);
  if (family == AF_UNIX) return MakeUnixFile(std::move(found), type);
  if (family == AF_INET || family == AF_INET6) {
    const int protocol = SocketOption(socket, SOL_SOCKET, SO_PROTOCOL);
    if (type == SOCK_STREAM && protocol == IPPROTO_TCP) return MakeTcpFile(std::move(found));
    if (type == SOCK_DGRAM && protocol == IPPROTO_UDP) return MakeUdpFile(std::move(found));
  }
  return std::make_unique<SocketFile>(std::move(found), /*datagrams=*/type > SOCK_STREAM);
}

std::unique_ptr<File> IdentifyOpen(RunFiles& run, pid_t pid, pid_t tid, int fd,
                                   const std::string& path, const struct stat& status) {
  const FileId id = {status.st_dev, status.st_ino};
  const auto borrow = [&] {
    UniqueFd duplicate = BorrowDescriptor(pid, tid, fd).value_or(UniqueFd());
    // Another thread may have replaced the descriptor meanwhile.
    if (struct stat own = {};
        !LookAt(duplicate.get(), "", own) || FileId(own.st_dev, own.st_ino) != id)
      duplicate.Reset();
    return FoundFile{run, id, std::move(duplicate)};
  };
  if (S_ISSOCK(status.st_mode)) return IdentifySocket(borrow());
  if (S_ISFIFO(status.st_mode)) return MakePipeFile(borrow());
  if (IsAnonymous(path, status))
    return std::make_unique<StreamFile>(borrow(), run.boundary.IsInherited(id));
  if (IsMemoryDevice(status)) {
    return std::make_unique<File>(
        FileFacts{.exists = true, .never_blocks = true, .discards = minor(status.st_rdev) == 3});
  }
  if (S_ISREG(status.st_mode) && run.boundary.IsInherited(id) &&
      run.boundary.output_files().Contains(status.st_ino)) {
    return MakeInheritedFile(borrow());
  }
  if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
    return std::make_unique<StoredFile>(run, path, status);
  FoundFile device = borrow();
  if (isatty(device.duplicate.get())) return MakeTerminalFile(std::move(device), status.st_rdev);
  return std::make_unique<StreamFile>(std::move(device), /*outside=*/true);
}

}  // namespace

std::unique_ptr<File> RunFiles::Identify(pid_t pid, pid_t tid, int fd) {
  const std::string path = DescriptorPath(tid, fd);
  struct stat status = {};
  if (!LookAt(AT_FDCWD, path.c_str(), status)) {
    // The call will fail, or else this is something that nobody should send to unchecked.
    const bool suspect = errno != ENOENT;
    return std::make_unique<File>(FileFacts{.socket = suspect, .outside = suspect});
  }
  std::unique_ptr<File> file = IdentifyOpen(*this, pid, tid, fd, path, status);
  if (exempt.Cover(path, status)) file->Exempt();
  return file;
}

bool IsMemoryFile(pid_t tid, int fd) {
  const std::string path = DescriptorPath(tid, fd);
  return ReadLink(path).ends_with("/mem") && FileSystemOf(path) == PROC_SUPER_MAGIC;
}

}  // namespace mvx
