#include "leader/outputs/boundary.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <optional>
#include <string>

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

// `query` is getsockname or getpeername.
template <typename Query>
InternetAddress AddressOf(int socket, Query query) {
  sockaddr_in6 address = {};
  socklen_t size = sizeof address;
  query(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ParseAddress({reinterpret_cast<const char*>(&address), sizeof address});
}

}  // namespace

RunBoundary::RunBoundary(const std::vector<int>& inherited) {
  for (const int fd : inherited) {
    struct stat status = {};
    if (fstat(fd, &status) == 0) inherited_.emplace(status.st_dev, status.st_ino);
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

void RunBoundary::NoteListener(int socket) {
  if (const uint16_t port = AddressOf(socket, getsockname).port) own_ports_.insert(port);
}

void RunBoundary::NoteConnect(std::string_view address) {
  if (const uint16_t port = ParseAddress(address).port; own_ports_.contains(port))
    self_ports_.insert(port);
}

bool RunBoundary::MayLeadBackInside(int socket) const {
  if (self_ports_.empty()) return false;
  const InternetAddress own = AddressOf(socket, getsockname);
  const InternetAddress peer = AddressOf(socket, getpeername);
  return (own.host == peer.host || peer.loopback()) &&
         (self_ports_.contains(own.port) || self_ports_.contains(peer.port));
}

}  // namespace mvx
