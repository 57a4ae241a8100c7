#include "leader/outputs/boundary.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/files.h"
#include "kernel/proc.h"
#include "proto/record.h"

namespace mvx {

namespace {

std::optional<FileId> IdOf(pid_t tid, int fd) {
  struct stat status = {};
  if (stat(DescriptorPath(tid, fd).c_str(), &status) != 0) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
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

template <typename Set, typename Value>
void Remember(Set& set, Value value, size_t limit) {
  if (set.size() >= limit) set.clear();
  set.insert(std::move(value));
}

}  // namespace

uint16_t PortOf(int socket) { return PortIn(OwnName(socket)); }
uint16_t PortIn(std::string_view address) { return ParseAddress(address).port; }

RunBoundary::RunBoundary(const std::vector<int>& inherited, RunProcesses processes)
    : processes_(std::move(processes)) {
  size_t files = 0;
  for (const int fd : inherited) {
    struct stat status = {};
    if (fstat(fd, &status) != 0) continue;
    inherited_.emplace(status.st_dev, status.st_ino);
    const int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    if (S_ISFIFO(status.st_mode) && mode != O_WRONLY)
      read_inside_.emplace(status.st_dev, status.st_ino);
    if (S_ISREG(status.st_mode) && mode != O_RDONLY && !output_files_.Contains(status.st_ino) &&
        files < std::size(output_files_.inodes)) {
      output_files_.inodes[files++] = status.st_ino;
    }
  }
}

void RunBoundary::NoteInsidePair(pid_t tid, int first, int second) {
  const std::optional<FileId> one = IdOf(tid, first);
  const std::optional<FileId> other = IdOf(tid, second);
  if (!one || !other) return;
  inside_[*one] = *other;
  inside_[*other] = *one;
  inside_by_age_.insert(inside_by_age_.end(), {*one, *other});
  for (; inside_by_age_.size() > kMaxInside; inside_by_age_.pop_front()) {
    inside_.erase(inside_by_age_.front());
  }
}

bool RunBoundary::NoteEscape(pid_t tid, int fd) {
  const auto entry = inside_.find(IdOf(tid, fd).value_or(FileId()));
  if (entry == inside_.end()) return false;
  const FileId other = entry->second;
  inside_.erase(entry);
  inside_.erase(other);
  return true;
}

void RunBoundary::NoteBound(int socket) {
  const std::string address = OwnName(socket);
  if (std::string name = UnixName(address); !name.empty())
    Remember(own_names_, std::move(name), kMaxRemembered);
  const int type = SocketOption(socket, SOL_SOCKET, SO_TYPE);
  if (const uint16_t port = ParseAddress(address).port; port != 0 && type == SOCK_DGRAM)
    datagram_ports_.insert(port);
}

void RunBoundary::NoteListener(int socket) {
  if (const uint16_t port = PortOf(socket)) own_ports_.insert(port);
}

void RunBoundary::NoteConnect(std::string_view address) {
  if (const uint16_t port = ParseAddress(address).port; own_ports_.contains(port))
    self_ports_.insert(port);
}

bool RunBoundary::MayLeadBackInside(int socket) const {
  if (self_ports_.empty()) return false;
  const InternetAddress own = ParseAddress(OwnName(socket));
  const InternetAddress peer = ParseAddress(PeerName(socket));
  return (own.host == peer.host || peer.loopback()) &&
         (self_ports_.contains(own.port) || self_ports_.contains(peer.port));
}

bool RunBoundary::MayLeadBackInside(int socket, FileId id) const {
  if (IsInherited(id)) return false;
  const auto peer = SocketOption<ucred>(socket, SOL_SOCKET, SO_PEERCRED);
  // The process that listened or made the pair may have ended since, as a daemon's first one does.
  const std::string name = UnixName(PeerName(socket));
  const bool is_pair = peer.pid != 0 && name.empty() && UnixName(OwnName(socket)).empty();
  return IsTraced(peer.pid) || own_names_.contains(name) ||
         (is_pair && ReadStatus(peer.pid).empty());
}

bool RunBoundary::IsOwnDestination(int socket, std::string_view address) const {
  const InternetAddress peer = ParseAddress(address);
  if (peer.host.empty()) return own_names_.contains(UnixName(address));
  // In IPv6 the last byte tells loopback from "any", and both mean this host.
  const bool is_here = peer.loopback() || peer.host == ParseAddress(OwnName(socket)).host ||
                       peer.host.find_first_not_of('\0') >= peer.host.size() - 1;
  return is_here && datagram_ports_.contains(peer.port);
}

bool RunBoundary::IsReadInside(FileId pipe) {
  if (read_inside_.contains(pipe)) return true;
  if (IsInherited(pipe)) return false;
  for (const auto& [pid, tid] : processes_.list()) {
    for (const int fd : NumberedEntries(ProcPath(tid, "fd"))) {
      // The permissions of the link show the descriptor's mode.
      struct stat link = {};
      if (IdOf(tid, fd) != pipe || lstat(DescriptorPath(tid, fd).c_str(), &link) != 0 ||
          !(link.st_mode & S_IRUSR)) {
        continue;
      }
      Remember(read_inside_, pipe, kMaxRemembered);
      return true;
    }
  }
  return false;
}

}  // namespace mvx
