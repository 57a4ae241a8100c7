#include "kernel/fd_injector.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

#include "base/files.h"

namespace mvx {

namespace {

constexpr size_t kMaxDescriptors = 8;
// PIDFD_THREAD, since Linux 6.9. Without it, a process whose main thread has ended is out of reach.
constexpr int kThreadPidfd = O_EXCL;

struct Envelope {
  msghdr message;
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxDescriptors * sizeof(int))];
};

absl::Status CallError(const char* what, int64_t result) {
  errno = static_cast<int>(-result);
  return ErrnoError(what);
}

// The process may have used up its descriptors. Returns the limit to restore.
std::optional<rlimit> RaiseDescriptorLimit(pid_t pid) {
  rlimit limit = {};
  if (prlimit(pid, RLIMIT_NOFILE, nullptr, &limit) != 0) return std::nullopt;
  const rlim_t wanted = limit.rlim_cur + 2 + kMaxDescriptors;
  // Only root may go beyond the hard limit.
  for (const rlimit raised :
       {rlimit{wanted, std::max(wanted, limit.rlim_max)}, rlimit{limit.rlim_max, limit.rlim_max}}) {
    if (prlimit(pid, RLIMIT_NOFILE, &raised, nullptr) == 0) return limit;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<UniqueFd> BorrowDescriptor(pid_t pid, pid_t tid, int fd) {
  UniqueFd owner(static_cast<int>(syscall(SYS_pidfd_open, tid, kThreadPidfd)));
  if (!owner.valid()) owner.Reset(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  UniqueFd borrowed(static_cast<int>(syscall(SYS_pidfd_getfd, owner.get(), fd, 0)));
  if (!borrowed.valid()) return ErrnoError("cannot duplicate a descriptor of the program");
  return borrowed;
}

absl::StatusOr<FdInjector> FdInjector::Open(Tracee& tracee, pid_t pid, uint64_t page) {
  FdInjector injector;
  injector.pid_ = pid;
  injector.descriptor_limit_ = RaiseDescriptorLimit(pid);
  const int64_t result =
      tracee.Run({SYS_socketpair, {AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, page}});
  if (result < 0) {
    if (injector.descriptor_limit_)
      prlimit(pid, RLIMIT_NOFILE, &*injector.descriptor_limit_, nullptr);
    return CallError("cannot open a socket in the variant", result);
  }
  const auto ends = tracee.Read<std::array<int, 2>>(page).value_or(std::array{-1, -1});
  absl::StatusOr<UniqueFd> sender = BorrowDescriptor(pid, tracee.tid(), ends[0]);
  tracee.Run({SYS_close_range, {static_cast<uint32_t>(ends[0]), static_cast<uint32_t>(ends[0])}});
  if (!sender.ok()) return sender.status();
  injector.page_ = page;
  injector.sender_ = *std::move(sender);
  injector.receiver_ = ends[1];
  return injector;
}

absl::StatusOr<std::vector<uint64_t>> FdInjector::Inject(Tracee& tracee,
                                                         std::initializer_list<int> descriptors) {
  CloseInjected(tracee);
  const size_t size = descriptors.size() * sizeof(int);
  Envelope envelope = {};
  envelope.message.msg_control = envelope.control;
  envelope.message.msg_controllen = CMSG_SPACE(size);
  auto* header = reinterpret_cast<cmsghdr*>(envelope.control);
  header->cmsg_len = CMSG_LEN(size);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(header), descriptors.begin(), size);
  if (sendmsg(sender_.get(), &envelope.message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
    return ErrnoError("cannot pass a descriptor to the variant");
  }

  envelope.message.msg_control = reinterpret_cast<void*>(page_ + offsetof(Envelope, control));
  tracee.Write(page_, envelope);
  const int64_t result =
      tracee.Run({SYS_recvmsg, {receiver_, page_, MSG_DONTWAIT | MSG_CMSG_CLOEXEC}});
  tracee.Read(page_, &envelope, sizeof envelope);
  if (result < 0 || (envelope.message.msg_flags & MSG_CTRUNC)) {
    return CallError("cannot receive a descriptor in the variant", result < 0 ? result : -EMFILE);
  }
  std::array<int, kMaxDescriptors> numbers = {};
  memcpy(numbers.data(), CMSG_DATA(header), size);
  injected_.assign(numbers.begin(), numbers.begin() + std::ssize(descriptors));
  return injected_;
}

void FdInjector::CloseInjected(Tracee& tracee) {
  const std::vector<uint64_t> injected = std::exchange(injected_, {});
  for (size_t first = 0, last = 0; first < injected.size(); first = ++last) {
    while (last + 1 < injected.size() && injected[last + 1] == injected[last] + 1) ++last;
    tracee.Run({SYS_close_range, {injected[first], injected[last]}});
  }
}

void FdInjector::Close(Tracee& tracee) {
  injected_.insert(std::ranges::lower_bound(injected_, receiver_), receiver_);
  CloseInjected(tracee);
  if (descriptor_limit_) prlimit(pid_, RLIMIT_NOFILE, &*descriptor_limit_, nullptr);
}

}  // namespace mvx
