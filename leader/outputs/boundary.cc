#include "leader/outputs/boundary.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "agents/abi/shared.h"
#include "kernel/fd_injector.h"
#include "kernel/proc.h"
#include "leader/memory/maps_file.h"
#include "monitor/monitor.h"

namespace mvx {

namespace {

int64_t FileSystemOf(const std::string& path) {
  struct statfs system = {};
  return statfs(path.c_str(), &system) == 0 ? system.f_type : 0;
}

std::optional<std::pair<dev_t, ino_t>> IdOf(Task& task, int fd) {
  struct stat status = {};
  if (stat(DescriptorPath(task.tracee().tid(), fd).c_str(), &status) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

// /dev/null, zero, full, random and urandom.
bool IsMemoryDevice(const struct stat& status) {
  const unsigned number = minor(status.st_rdev);
  return S_ISCHR(status.st_mode) && major(status.st_rdev) == 1 && number >= 3 && number <= 9;
}

Descriptor::Maps KindOfMaps(const Task& task, const std::string& path, const struct stat& status) {
  const std::string name = ReadLink(path);
  if (status.st_nlink == 0) {
    return name.starts_with(std::string("/memfd:") + kMapsSnapshotName + " ")
               ? Descriptor::kMapsSnapshot
               : Descriptor::kNotMaps;
  }
  if (!name.ends_with("maps") || FileSystemOf(path) != PROC_SUPER_MAGIC)
    return Descriptor::kNotMaps;
  const size_t owner = name.rfind('/', name.rfind('/') - 1) + 1;
  return static_cast<Monitor&>(task.monitor())
                 .IsTraced(static_cast<pid_t>(strtol(&name[owner], nullptr, 10)))
             ? Descriptor::kLiveMaps
             : Descriptor::kNotMaps;
}

struct InternetAddress {
  uint16_t port = 0;
  std::string host;

  bool loopback() const {
    constexpr std::string_view kMapped = {"\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f", 13};
    return host.size() == sizeof(in_addr) ? host[0] == IN_LOOPBACKNET : host.starts_with(kMapped);
  }
};

InternetAddress ParseAddress(std::string_view bytes) {
  if (bytes.size() < offsetof(sockaddr_in, sin_zero)) return {};
  const auto family = Load<uint16_t>(bytes.data());
  const auto port = Load<uint16_t>(&bytes[offsetof(sockaddr_in, sin_port)]);
  if (family == AF_INET) {
    return {port, std::string(bytes.substr(offsetof(sockaddr_in, sin_addr), sizeof(in_addr)))};
  }
  if (family != AF_INET6) return {};
  return {port, std::string(bytes.substr(offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)))};
}

// `query` is getsockname or getpeername.
template <typename Query>
InternetAddress AddressOf(int socket, Query query) {
  sockaddr_in6 address = {};
  socklen_t size = sizeof address;
  query(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ParseAddress({reinterpret_cast<const char*>(&address), sizeof address});
}

}  // namespace

uint8_t Descriptor::Hint() const {
  if (!exists || maps != kNotMaps) return 0;
  return DescriptorHint::kKnown | (socket ? DescriptorHint::kSocket : 0) |
         (never_blocks ? DescriptorHint::kNeverBlocks : 0) |
         (outside ? DescriptorHint::kOutside : 0);
}

Descriptors::Descriptors(const std::vector<int>& inherited) {
  for (const int fd : inherited) {
    struct stat status = {};
    if (fstat(fd, &status) == 0) inherited_.emplace(status.st_dev, status.st_ino);
  }
}

Descriptor Descriptors::Describe(Task& task, int fd) const {
  Descriptor descriptor;
  const std::string path = DescriptorPath(task.tracee().tid(), fd);
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    // The call will fail, or else this is something that nobody should send to unchecked.
    descriptor.outside = descriptor.socket = errno != ENOENT;
    return descriptor;
  }
  descriptor.exists = true;
  descriptor.inode = status.st_ino;
  descriptor.socket = S_ISSOCK(status.st_mode);
  const FileId id = {status.st_dev, status.st_ino};
  const bool may_be_special =
      !descriptor.socket && !S_ISFIFO(status.st_mode) && status.st_size == 0;
  // An eventfd or its kin.
  const bool anonymous = may_be_special && FileSystemOf(path) == ANON_INODE_FS_MAGIC;
  descriptor.regular = S_ISREG(status.st_mode) && !anonymous;
  if (IsMemoryDevice(status)) {
    descriptor.never_blocks = true;
    return descriptor;
  }
  if (descriptor.regular || S_ISDIR(status.st_mode)) {
    descriptor.never_blocks = true;
    descriptor.outside = inherited_.contains(id);
    if (may_be_special || status.st_nlink == 0) descriptor.maps = KindOfMaps(task, path, status);
    return descriptor;
  }
  descriptor.outside = anonymous ? inherited_.contains(id) : !inside_.contains(id);
  descriptor.duplicate =
      BorrowDescriptor(task.process().pid, task.tracee().tid(), fd).value_or(UniqueFd());
  descriptor.never_blocks = descriptor.duplicate.valid() &&
                            (fcntl(descriptor.duplicate.get(), F_GETFL) & O_NONBLOCK) != 0;
  return descriptor;
}

void Descriptors::NoteInsidePair(Task& task, int first, int second) {
  const std::optional<FileId> one = IdOf(task, first);
  const std::optional<FileId> other = IdOf(task, second);
  if (!one || !other) return;
  inside_[*one] = *other;
  inside_[*other] = *one;
  inside_by_age_.insert(inside_by_age_.end(), {*one, *other});
  for (; inside_by_age_.size() > kMaxInside; inside_by_age_.pop_front()) {
    inside_.erase(inside_by_age_.front());
  }
}

bool Descriptors::NoteEscape(Task& task, int fd) {
  const auto entry = inside_.find(IdOf(task, fd).value_or(FileId()));
  if (entry == inside_.end()) return false;
  const FileId other = entry->second;
  inside_.erase(entry);
  inside_.erase(other);
  return true;
}

void Descriptors::NoteListener(Task& task, int fd) {
  const absl::StatusOr<UniqueFd> socket =
      BorrowDescriptor(task.process().pid, task.tracee().tid(), fd);
  if (const uint16_t port = socket.ok() ? AddressOf(socket->get(), getsockname).port : 0)
    own_ports_.insert(port);
}

void Descriptors::NoteConnect(std::string_view address) {
  if (const uint16_t port = ParseAddress(address).port; own_ports_.contains(port))
    self_ports_.insert(port);
}

bool Descriptors::MayLeadBackInside(int socket) const {
  if (self_ports_.empty()) return false;
  const InternetAddress own = AddressOf(socket, getsockname);
  const InternetAddress peer = AddressOf(socket, getpeername);
  return (own.host == peer.host || peer.loopback()) &&
         (self_ports_.contains(own.port) || self_ports_.contains(peer.port));
}

bool IsMemoryFile(pid_t tid, int fd) {
  const std::string path = DescriptorPath(tid, fd);
  return FileSystemOf(path) == PROC_SUPER_MAGIC && ReadLink(path).ends_with("/mem");
}

}  // namespace mvx
