#include "leader/restart/kept_sockets.h"

#include <fcntl.h>
#include <poll.h>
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
constexpr size_t kMaxNodes = 4096;

bool Listens(int socket) { return SocketOption(socket, SOL_SOCKET, SO_ACCEPTCONN) != 0; }
bool IsBound(int socket) { return PortOf(socket) != 0 || !UnixName(OwnName(socket)).empty(); }

bool WaitsForClients(int socket) {
  pollfd shut_down = {socket, POLLRDHUP, 0};
  return IsBound(socket) && poll(&shut_down, 1, 0) >= 0 && !(shut_down.revents & POLLRDHUP) &&
         (Listens(socket) ||
          (SocketOption(socket, SOL_SOCKET, SO_TYPE) == SOCK_DGRAM && PeerName(socket).empty()));
}

// The socket behind a descriptor in /proc.
std::optional<FileId> SocketBehind(const std::string& descriptor) {
  struct stat status = {};
  if (stat(descriptor.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

std::string DescriptorOf(const FileCall& call) {
  return DescriptorPath(call.thread.tracee().tid(), call.fd);
}

// With the program's own rights, and not the monitor's.
void UnlinkAsProgram(Task& task, int folder, const std::string& path) {
  constexpr size_t kMaxPath = 1024;
  if (path.size() >= kMaxPath) return;
  task.tracee().Write(task.SpareMemory(), path.c_str(), path.size() + 1);
  task.tracee().Run({SYS_unlinkat, {static_cast<uint64_t>(folder), task.SpareMemory()}});
}

void SayClosed(int socket, const char* reason) {
  LogNotice(absl::StrCat("closed the program's earlier socket at ",
                         SocketAddressText(OwnName(socket)), ", ", reason, "."));
}

}  // namespace

void KeptSockets::OnHalt(const RunBoundary& boundary) {
  served_ports_.clear();
  for (Kept& kept : kept_) {
    kept.until = Clock::time_point::max();
    kept.holder.clear();
  }
  for (const auto& [pid, tid] : boundary.processes().list()) {
    for (const int fd : NumberedEntries(ProcPath(tid, "fd"))) {
      const std::optional<FileId> id = SocketBehind(DescriptorPath(tid, fd));
      if (id && !boundary.IsInherited(*id) && std::ranges::count(kept_, *id, &Kept::id) == 0)
        Keep(tid, BorrowDescriptor(pid, tid, fd).value_or(UniqueFd()), *id);
    }
  }
  std::erase_if(nodes_, [this](const auto& entry) {
    return std::ranges::count(kept_, entry.first, &Kept::id) == 0;
  });
}

void KeptSockets::Keep(pid_t tid, UniqueFd socket, FileId id) {
  if (!WaitsForClients(socket.get())) return;
  SocketPlace place = SocketPlace::Of(tid, socket.get(), OwnName(socket.get()));
  if (nodes_.contains(id)) place.node = nodes_.at(id);
  if (!place.node && place.name.empty()) return SayClosed(socket.get(), "as that path is gone");
  kept_.push_back({std::move(socket), id, std::move(place)});
}

void KeptSockets::OnMilestone(Milestone milestone) {
  if (milestone != Milestone::kStarted) return;
  for (Kept& kept : kept_) kept.until = Clock::now() + kPatienceWithProgram;
}

void KeptSockets::Serve() {
  std::erase_if(kept_, [](const Kept& kept) {
    if (Clock::now() < kept.until) return false;
    if (Listens(kept.socket.get()) && kept.holder.empty())
      SayClosed(kept.socket.get(), "which it has not asked for again");
    return true;
  });
}

std::optional<int64_t> KeptSockets::Answer(LeaderTask& task, const FileCall& call,
                                           const Call& real) {
  const Effect effect = call.row.effect;
  if (call.remote.summary().faulty || (kept_.empty() && effect != Effect::kBinds))
    return std::nullopt;
  if (effect == Effect::kBinds) return Bind(task, call, real);
  if (effect == Effect::kListens) {
    const std::optional<FileId> id = SocketBehind(DescriptorOf(call));
    std::erase_if(kept_, [&](const Kept& kept) { return kept.id == id; });
    served_ports_.insert(PortOf(call.thread.Borrow(call.fd).get()));
  }
  // A server removes the node that its predecessor has left, and may first check that nobody
  // listens there.
  if (effect == Effect::kUnlinks) return Unlink(task, call);
  if (effect == Effect::kConnects && IsKeptListener(call)) return -ECONNREFUSED;
  return std::nullopt;
}

std::optional<int64_t> KeptSockets::Unlink(LeaderTask& task, const FileCall& call) {
  const int folder = call.row.args[0].points_to_memory() ? AT_FDCWD : call.fd_in(0);
  const std::string_view text = call.remote.BlobData(0);
  const std::string path(text.substr(0, text.find('\0')));
  const std::string seen = PathAsSeenBy(task.tracee().tid(), folder, path);
  const auto kept_at = [this](const std::string& where) {
    const std::optional<FileId> node = SocketNodeAt(where);
    return std::ranges::find_if(kept_,
                                [&](const Kept& kept) { return node && kept.place.node == node; });
  };
  if (kept_at(seen) != kept_.end()) return 0;
  // It removes a whole folder, and takes that for empty by now.
  const std::vector<std::string> names =
      ReadLink(seen).empty() ? NamesIn(seen) : std::vector<std::string>();
  const auto is_kept = [&](const std::string& name) {
    return kept_at(absl::StrCat(seen, "/", name)) != kept_.end();
  };
  if (!std::ranges::all_of(names, is_kept)) return std::nullopt;
  for (const std::string& name : names) {
    if (const auto kept = kept_at(absl::StrCat(seen, "/", name)); kept != kept_.end()) {
      SayClosed(kept->socket.get(), "as it removes that folder");
      kept_.erase(kept);
    }
    UnlinkAsProgram(task, folder, absl::StrCat(path, "/", name));
  }
  return std::nullopt;
}

bool KeptSockets::IsKeptListener(const FileCall& call) const {
  const std::string_view address = call.remote.BlobData(0);
  const UniqueFd socket = call.thread.Borrow(call.fd);
  const SocketPlace place = SocketPlace::Of(call.thread.tracee().tid(), socket.get(), address);
  const bool is_loopback = place.name.starts_with("127.") || place.name.starts_with("[::1]:");
  if (PortIn(address) != 0 && (served_ports_.contains(PortIn(address)) ||
                               SocketOption(socket.get(), SOL_SOCKET, SO_TYPE) != SOCK_STREAM))
    return false;
  return std::ranges::any_of(kept_, [&](const Kept& kept) {
    const bool takes_all =
        kept.place.name.starts_with("0.0.0.0:") || kept.place.name.starts_with("[::]:");
    return kept.place == place || (is_loopback && takes_all && Listens(kept.socket.get()) &&
                                   PortOf(kept.socket.get()) == PortIn(address));
  });
}

bool KeptSockets::HandOver(LeaderTask& task, const FileCall& call) {
  const std::string_view address = call.remote.BlobData(0);
  UniqueFd fresh = call.thread.Borrow(call.fd);
  if (IsBound(fresh.get())) return false;
  const SocketPlace place = SocketPlace::Of(task.tracee().tid(), fresh.get(), address);
  const auto found = std::ranges::find_if(kept_, [&](const Kept& kept) {
    return kept.place == place && SocketBehind(kept.holder) != kept.id;
  });
  if (found == kept_.end()) return false;
  for (Kept& sibling : kept_) {
    if (sibling.place == place) sibling.until = Clock::now() + kPatienceWithGroup;
  }
  const absl::Status replaced = ReplaceSocket(task, call.fd, std::move(fresh), found->socket.get());
  if (!replaced.ok()) {
    SayClosed(found->socket.get(), std::string(replaced.message()).c_str());
    // The program has removed that node already, as far as it knows.
    if (place.node) UnlinkAsProgram(task, AT_FDCWD, SocketPathIn(address));
  }
  found->holder = DescriptorOf(call);
  if (!replaced.ok() || !Listens(found->socket.get())) kept_.erase(found);
  return replaced.ok();
}

int64_t KeptSockets::Bind(LeaderTask& task, const FileCall& call, const Call& real) {
  if (!kept_.empty() && HandOver(task, call)) return 0;
  const std::string_view address = call.remote.BlobData(0);
  int64_t result = task.Execute(real);
  // Its settings may have changed, so that it now wants a kept port in another way.
  const auto is_in_the_way = [port = PortIn(address)](const Kept& kept) {
    return port != 0 && PortOf(kept.socket.get()) == port;
  };
  if (result == -EADDRINUSE && std::erase_if(kept_, is_in_the_way) != 0)
    result = task.Execute(real);
  if (const std::string path = SocketPathIn(address);
      result == 0 && !path.empty() && nodes_.size() < kMaxNodes) {
    const std::optional<FileId> id = SocketBehind(DescriptorOf(call));
    const std::optional<FileId> node =
        SocketNodeAt(PathAsSeenBy(task.tracee().tid(), AT_FDCWD, path));
    if (id && node) nodes_[*id] = *node;
  }
  return result;
}

}  // namespace mvx
