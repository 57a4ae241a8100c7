#include "leader/control/socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "kernel/proc.h"

namespace mvx {
namespace {

constexpr int kBacklog = 64;

// A path through a descriptor is short enough for an address, wherever the file lies.
std::string PathOf(const UniqueFd& file) { return DescriptorPath(getpid(), file.get()); }

// Calls bind or connect.
bool WithAddress(decltype(connect) call, const UniqueFd& socket, const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

UniqueFd NewSocket() {
  return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

bool IsSocket(const UniqueFd& file) {
  struct stat status = {};
  return fstat(file.get(), &status) == 0 && S_ISSOCK(status.st_mode);
}

// Waits up to a second for `condition`.
template <typename Condition>
void AwaitBriefly(const Condition& condition) {
  for (int tries = 0; tries < 100 && !condition(); ++tries) absl::SleepFor(absl::Milliseconds(10));
}

// The companion of a leader that was killed keeps the socket open for a moment longer.
bool HasOutlivedItsOwner(const UniqueFd& connection) {
  ucred owner = {};
  socklen_t size = sizeof(owner);
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size) == 0 &&
         owner.pid > 0 && kill(owner.pid, 0) != 0 && errno == ESRCH;
}

absl::Status FolderError() {
  return absl::FailedPreconditionError(absl::StrCat(
      strerror(errno), ".\nGive --control a path in an existing folder that this user may write."));
}

}  // namespace

absl::StatusOr<ControlSocket> ControlSocket::Create(const std::string& path) {
  const std::filesystem::path whole(path);
  ControlSocket made;
  made.name_ = whole.has_filename() ? whole.filename() : ".";
  made.folder_.Reset(open(whole.has_parent_path() ? whole.parent_path().c_str() : ".",
                          O_PATH | O_DIRECTORY | O_CLOEXEC));
  const absl::Status listening = made.folder_.valid() ? made.Listen() : FolderError();
  if (listening.ok()) return made;
  return absl::FailedPreconditionError(
      absl::StrCat("cannot create the control socket ", Escape(path), ": ", listening.message()));
}

absl::Status ControlSocket::Listen() {
  // Two leaders that both find a stale socket must not remove each other's new one. Anyone who may
  // read the folder can hold this lock, so it is not waited for without end.
  const UniqueFd lock(openat(folder_.get(), ".", O_RDONLY | O_CLOEXEC));
  AwaitBriefly([&] { return flock(lock.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; });
  MVX_RETURN_IF_ERROR(MakeRoom());

  // The socket gets its name once it listens, so it never looks stale. The file takes the mode that
  // the socket has when it is bound.
  const std::string draft =
      absl::StrCat(".mvx-control-", absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())));
  listener_ = NewSocket();
  if (!listener_.valid() || fchmod(listener_.get(), S_IRUSR | S_IWUSR) != 0 ||
      !WithAddress(bind, listener_, PathOf(folder_) + "/" + draft)) {
    return FolderError();
  }
  const absl::Cleanup remove_draft = [&] { unlinkat(folder_.get(), draft.c_str(), 0); };
  file_.Reset(openat(folder_.get(), draft.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!file_.valid() || listen(listener_.get(), kBacklog) != 0 ||
      linkat(folder_.get(), draft.c_str(), folder_.get(), name_.c_str(), 0) != 0) {
    return FolderError();
  }
  return absl::OkStatus();
}

absl::Status ControlSocket::MakeRoom() const {
  const UniqueFd old(openat(folder_.get(), name_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!old.valid()) return errno == ENOENT ? absl::OkStatus() : FolderError();
  if (!IsSocket(old)) {
    return absl::AlreadyExistsError(
        "it exists, and is not a socket.\nGive --control the path of a file that does not exist.");
  }
  absl::StatusOr<UniqueFd> probe;
  AwaitBriefly([&] {
    probe = ConnectToControlSocket(PathOf(old));
    return !probe.ok() || !HasOutlivedItsOwner(*probe);
  });
  if (!absl::IsFailedPrecondition(probe.status())) {
    return absl::AlreadyExistsError(
        absl::StrCat(probe.ok() ? "another process listens on it"
                                : absl::StrCat("it may be in use (", probe.status().message(), ")"),
                     ".\nEnd the run that has it, or give each run a socket of its own."));
  }
  if (Names(old) && unlinkat(folder_.get(), name_.c_str(), 0) != 0) return FolderError();
  return absl::OkStatus();
}

bool ControlSocket::Names(const UniqueFd& file) const {
  struct stat named = {};
  struct stat held = {};
  return fstat(file.get(), &held) == 0 &&
         fstatat(folder_.get(), name_.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

void ControlSocket::Close() {
  if (file_.valid() && Names(file_)) unlinkat(folder_.get(), name_.c_str(), 0);
  file_.Reset();
  listener_.Reset();
}

absl::StatusOr<UniqueFd> ConnectToControlSocket(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (file.valid()) {
    if (!IsSocket(file)) return absl::InvalidArgumentError("it is not a socket");
    UniqueFd connection = NewSocket();
    if (connection.valid() && WithAddress(connect, connection, PathOf(file))) return connection;
  }
  switch (errno) {
    case ENOENT:
      return absl::NotFoundError("there is no such file");
    case ECONNREFUSED:
      return absl::FailedPreconditionError("nothing listens on it");
    case EAGAIN:
      return absl::DeadlineExceededError("it takes no more connections");
    case EACCES:
      return absl::PermissionDeniedError("permission denied");
    default:
      return absl::UnknownError(strerror(errno));
  }
}

}  // namespace mvx
