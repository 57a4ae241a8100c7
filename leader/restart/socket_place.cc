#include "leader/restart/socket_place.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "kernel/marshal/receipts.h"
#include "kernel/proc.h"
#include "leader/outputs/socket_facts.h"

namespace mvx {

std::string SocketPathIn(std::string_view address) {
  std::string name = UnixName(address);
  return name.starts_with('\0') ? "" : name;
}

std::optional<FileId> SocketNodeAt(const std::string& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

SocketPlace SocketPlace::Of(pid_t tid, int socket, std::string_view address) {
  const auto option = [socket](int name) { return SocketOption(socket, SOL_SOCKET, name); };
  SocketPlace place = {absl::StrCat(option(SO_DOMAIN), " ", option(SO_TYPE), " ",
                                    option(SO_PROTOCOL), " ", option(SO_BINDTOIFINDEX), " ",
                                    SocketOption<uint64_t>(socket, SOL_SOCKET, SO_NETNS_COOKIE))};
  if (const std::string path = SocketPathIn(address); !path.empty()) {
    place.node = SocketNodeAt(PathAsSeenBy(tid, AT_FDCWD, path));
    return place;
  }
  place.name = SocketAddressText(address);
  // The kernel sets that option itself when it binds to any other address.
  if (place.name.starts_with("[::]:") && SocketOption(socket, IPPROTO_IPV6, IPV6_V6ONLY) != 0)
    place.kind += " only";
  return place;
}

}  // namespace mvx
