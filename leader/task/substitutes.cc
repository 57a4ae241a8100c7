#include "leader/task/substitutes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <vector>

#include "absl/strings/numbers.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

constexpr uint64_t kMseal = 462;

// The process asks for itself, as the monitor may not for another user's.
rlim_t LimitOf(LeaderTask& task, uint64_t resource) {
  task.tracee().Run({SYS_getrlimit, {resource, task.SpareMemory()}});
  return task.tracee().Read<rlim_t>(task.SpareMemory()).value_or(0);
}

// The kernel counts mvx's own memory against the limit, and so this locks just the program's.
int64_t LockOwnMemory(LeaderTask& task, const Call& call) {
  const uint64_t flags = call.args[0];
  if (const int64_t result = task.tracee().Run(call); result != -ENOMEM) return result;
  std::vector<Mapping> own = MappingsOf(task);
  std::erase_if(own, [&](const Mapping& mapping) {
    return mapping.range.Overlaps(task.variant().layout().reserved()) ||
           mapping.range.end > kUserSpaceEnd;
  });
  uint64_t size = 0;
  for (const Mapping& mapping : own) size += mapping.range.size();
  if (size > LimitOf(task, RLIMIT_MEMLOCK)) return -ENOMEM;
  if (flags & MCL_FUTURE) task.tracee().Run({SYS_mlockall, {flags & ~uint64_t{MCL_CURRENT}}});
  for (const Mapping& mapping : own)
    task.tracee().Run(
        {SYS_mlock2,
         {mapping.range.start, mapping.range.size(), flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0U}});
  return 0;
}

// For a pipe that does not take RWF_NOWAIT. One that has any room takes this much at once.
int64_t WriteOnePage(LeaderTask& task, const FileCall& call) {
  const auto part = std::ranges::find(call.remote.regions(), Region::kElements, &Region::form);
  if (part == call.remote.regions().end()) return 0;
  if (call.thread.AwaitWritable(call.fd, 0) <= 0) return -EAGAIN;
  return task.Execute({SYS_write,
                       {static_cast<uint64_t>(call.fd), part->kernel_address,
                        std::min<uint64_t>(part->size, PIPE_BUF)}});
}

// As vmsplice does, it waits for room and then takes what fits.
int64_t CopyToPipe(LeaderTask& task, const FileCall& call, const Call& real) {
  constexpr uint32_t kKnownFlags =
      SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT;
  if ((static_cast<uint32_t>(real.args[3]) & ~kKnownFlags) || real.args[2] > UIO_MAXIOV)
    return -EINVAL;
  struct stat status = {};
  if (stat(DescriptorPath(task.tracee().tid(), call.fd).c_str(), &status) != 0 ||
      !S_ISFIFO(status.st_mode))
    return -EBADF;
  const Call write = {SYS_pwritev2,
                      {real.args[0], real.args[1], real.args[2], ~uint64_t{0}, 0, RWF_NOWAIT}};
  for (;;) {
    int64_t result = task.Execute(write);
    if (result == -EOPNOTSUPP) result = WriteOnePage(task, call);
    if (result != -EAGAIN || (real.args[3] & SPLICE_F_NONBLOCK)) return result;
    if (IsInterrupted(call.thread.AwaitWritable(call.fd, -1))) return kRestartIfAsked;
  }
}

}  // namespace

uint64_t FindBound(LeaderTask& task, const RemoteCall& call) {
  const uint64_t* args = call.call().args;
  uint64_t size = 0;
  switch (call.row()->bound) {
    case Bound::kOpenFiles: {
      // The limit applies to its timeout too.
      const auto count = static_cast<uint32_t>(args[1]);
      return count > FD_SETSIZE && count > LimitOf(task, RLIMIT_NOFILE) ? sizeof(timespec)
                                                                        : kNoSendLimit;
    }
    case Bound::kDescriptorTable:
      if (static_cast<int>(args[0]) <= FD_SETSIZE ||
          !absl::SimpleAtoi(StatusField(task.tracee().tid(), "FDSize"), &size))
        return kNoSendLimit;
      return std::max<uint64_t>(size, FD_SETSIZE) / 8;
    case Bound::kSemaphoreSet:
      if (task.tracee().Run({SYS_semctl, {args[0], 0, IPC_STAT, task.SpareMemory()}}) == 0)
        size = task.tracee().Read<semid_ds>(task.SpareMemory()).value_or(semid_ds{}).sem_nsems;
      return sizeof(uint16_t) * std::max<uint64_t>(size, 1);
    default:
      return kNoSendLimit;
  }
}

std::optional<int64_t> MakeSubstitute(LeaderTask& task, const FileCall& call, const Call& real) {
  if (real.number == kMseal &&
      Span(real.args[0], real.args[1]).Overlaps(task.variant().layout().reserved())) {
    return -EPERM;
  }
  if (call.row.effect == Effect::kLocksAll) return LockOwnMemory(task, real);
  if (call.row.effect == Effect::kSplicesMemory && call.row.sends)
    return CopyToPipe(task, call, real);
  if (call.row.bound != Bound::kSemaphoreSet) return std::nullopt;
  // The plan has the whole set only if its size is known, and within that of the row's array.
  const int64_t found =
      task.tracee().Run({SYS_semctl, {real.args[0], 0, IPC_STAT, task.SpareMemory()}});
  if (IsError(found)) return found;
  return FindBound(task, call.remote) > call.row.args[3].shape.size
             ? std::optional<int64_t>(-EINVAL)
             : std::nullopt;
}

}  // namespace mvx
