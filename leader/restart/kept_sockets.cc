#include "leader/restart/kept_sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "kernel/marshal/receipts.h"
#include "kernel/proc.h"
#include "leader/outputs/socket_facts.h"
#include "leader/restart/replace_socket.h"

namespace mvx {

namespace {

constexpr auto kPatienceWithProgram = std::chrono::seconds(60);
// The rest of an SO_REUSEPORT group gets connections too, which nobody accepts.
constexpr auto kPatienceWithGroup = std::chrono::seconds(5);

std::optional<FileId> SocketNodeAt(const std::string& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

bool WaitsForClients(int socket) {
  if (SocketAddressText(OwnName(socket)).empty()) return false;
  return SocketOption(socket, SOL_SOCKET, SO_ACCEPTCONN) != 0 ||
         (SocketOption(socket, SOL_SOCKET, SO_TYPE) == SOCK_DGRAM && PeerName(socket).empty() &&
          (PortOf(socket) != 0 || !UnixName(OwnName(socket)).empty()));
}

}  // namespace

KeptSockets::Place KeptSockets::Place::Of(pid_t tid, int socket, std::string_view address) {
  const auto option = [socket](int name) { return SocketOption(socket, SOL_SOCKET, name); };
  Place place = {absl::StrCat(option(SO_DOMAIN), " ", option(SO_TYPE), " ", option(SO_PROTOCOL),
                              " ", option(SO_BINDTOIFINDEX), " ",
                              SocketOption<uint64_t>(socket, SOL_SOCKET, SO_NETNS_COOKIE))};
  const std::string path = UnixName(address);
  if (!path.empty() && path.front() != 0) {
    place.node = SocketNodeAt(PathAsSeenBy(tid, AT_FDCWD, path));
    return place;
  }
  place.name = SocketAddressText(address);
  // The kernel sets that option itself when it binds to any other address.
  if (place.name.starts_with("[::]:") && SocketOption(socket, IPPROTO_IPV6, IPV6_V6ONLY) != 0)
    place.kind += " only";
  return place;
}

void KeptSockets::OnHalt(const RunBoundary& boundary) {
  for (Kept& kept : kept_) kept.until = Clock::time_point::max();
  for (const auto& [pid, tid] : boundary.processes().list()) {
    for (const int fd : NumberedEntries(ProcPath(tid, "fd"))) {
      struct stat status = {};
      if (stat(DescriptorPath(tid, fd).c_str(), &status) != 0 || !S_ISSOCK(status.st_mode))
        continue;
      const FileId id = {status.st_dev, status.st_ino};
      if (boundary.IsInherited(id) || std::ranges::count(kept_, id, &Kept::id) != 0) continue;
      UniqueFd socket = BorrowDescriptor(pid, tid, fd).value_or(UniqueFd());
      if (!WaitsForClients(socket.get())) continue;
      Place place = Place::Of(tid, socket.get(), OwnName(socket.get()));
      if (place.node || !place.name.empty())
        kept_.push_back({std::move(socket), id, std::move(place)});
    }
  }
}

void KeptSockets::OnMilestone(Milestone milestone) {
  if (milestone != Milestone::kStarted) return;
  for (Kept& kept : kept_) kept.until = Clock::now() + kPatienceWithProgram;
}

void KeptSockets::Serve() {
  std::erase_if(kept_, [](const Kept& kept) {
    if (Clock::now() < kept.until) return false;
    if (SocketOption(kept.socket.get(), SOL_SOCKET, SO_ACCEPTCONN) != 0) {
      LogNotice(absl::StrCat("closed the socket at ", SocketAddressText(OwnName(kept.socket.get())),
                             ", which the program has not asked for since its restart."));
    }
    return true;
  });
}

std::optional<int64_t> KeptSockets::Answer(LeaderTask& task, const FileCall& call,
                                           const Call& real) {
  if (kept_.empty() || call.remote.summary().faulty) return std::nullopt;
  if (call.row.effect == Effect::kBinds) return Bind(task, call, real);
  // A server removes the node that its predecessor has left, and may first check that nobody
  // listens there.
  if (call.row.effect == Effect::kUnlinks && IsKeptNode(call)) return 0;
  if (call.row.effect == Effect::kConnects && IsKeptListener(call)) return -ECONNREFUSED;
  return std::nullopt;
}

bool KeptSockets::IsKeptNode(const FileCall& call) const {
  const int folder = call.row.args[0].points_to_memory() ? AT_FDCWD : call.fd_in(0);
  const std::string_view path = call.remote.BlobData(0);
  const std::optional<FileId> node = SocketNodeAt(PathAsSeenBy(
      call.thread.tracee().tid(), folder, std::string(path.substr(0, path.find('\0')))));
  return node &&
         std::ranges::any_of(kept_, [&](const Kept& kept) { return kept.place.node == node; });
}

bool KeptSockets::IsKeptListener(const FileCall& call) const {
  const UniqueFd socket = call.thread.Borrow(call.fd);
  const Place place = Place::Of(call.thread.tracee().tid(), socket.get(), call.remote.BlobData(0));
  return !UnixName(call.remote.BlobData(0)).empty() &&
         std::ranges::count(kept_, place, &Kept::place) != 0;
}

std::optional<int64_t> KeptSockets::Bind(LeaderTask& task, const FileCall& call, const Call& real) {
  const std::string_view address = call.remote.BlobData(0);
  UniqueFd fresh = call.thread.Borrow(call.fd);
  if (PortOf(fresh.get()) != 0 || !UnixName(OwnName(fresh.get())).empty()) return std::nullopt;
  const Place place = Place::Of(task.tracee().tid(), fresh.get(), address);
  if (const auto found = std::ranges::find(kept_, place, &Kept::place); found != kept_.end()) {
    const UniqueFd socket = std::move(found->socket);
    kept_.erase(found);
    for (Kept& sibling : kept_) {
      if (sibling.place == place) sibling.until = Clock::now() + kPatienceWithGroup;
    }
    if (ReplaceSocket(task, call.fd, std::move(fresh), socket.get())) return 0;
    // The program has removed that node already, as far as it knows.
    if (place.node) {
      const std::string path = UnixName(address);
      task.tracee().Write(task.SpareMemory(), path.c_str(), path.size() + 1);
      task.tracee().Run({SYS_unlink, {task.SpareMemory()}});
    }
  }
  // Its settings may have changed, so that it now wants a kept port in another way.
  const int64_t result = task.Execute(real);
  const uint16_t port = PortIn(address);
  const auto is_in_the_way = [port](const Kept& kept) {
    return port != 0 && PortOf(kept.socket.get()) == port;
  };
  return result == -EADDRINUSE && std::erase_if(kept_, is_in_the_way) != 0 ? task.Execute(real)
                                                                           : result;
}

}  // namespace mvx
