// The calls that create a thread or a process.

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/files.h"
#include "kernel/clone.h"
#include "kernel/fd_injector.h"
#include "kernel/proc.h"
#include "leader/task/calls.h"

namespace mvx {

namespace {

// Setting up a new process takes two descriptors from its copy of the table. Without them the call
// fails, or else clients who use up a server's descriptors could end the run.
bool HasSpareDescriptors(LeaderTask& task) {
  const pid_t pid = task.process().pid;
  rlimit limit = {};
  if (prlimit(pid, RLIMIT_NOFILE, nullptr, &limit) != 0) return true;
  const auto is_free = [&](rlim_t fd) {
    struct stat link = {};
    return lstat(DescriptorPath(task.tracee().tid(), static_cast<int>(fd)).c_str(), &link) != 0;
  };
  if (limit.rlim_max >= 2 && is_free(limit.rlim_max - 1) && is_free(limit.rlim_max - 2)) {
    return true;
  }
  absl::StatusOr<FdInjector> trial =
      FdInjector::Open(task.tracee(), pid, task.variant().zone().injection_page());
  if (trial.ok()) trial->Close(task.tracee());
  return trial.ok();
}

// Each monitor needs some for each process too. An embedded follower has this one's limit and
// cannot refuse, so the highest numbers stay free for the files that it keeps besides.
bool MonitorHasSpareDescriptors(LeaderTask& task) {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t end = limit.rlim_cur - std::min<rlim_t>(limit.rlim_cur / 4, 256);
  std::array<UniqueFd, 8> spare;
  return std::ranges::all_of(spare, [&](UniqueFd& fd) {
    fd.Reset(fcntl(task.variant().bell().fd(), F_DUPFD_CLOEXEC, 0));
    return fd.valid() && std::cmp_less(fd.get(), end);
  });
}

}  // namespace

bool HasDescriptorsForExec(LeaderTask& task) {
  constexpr rlim_t kNeeded = 4;
  const pid_t pid = task.process().pid;
  rlimit limit = {};
  if (prlimit(pid, RLIMIT_NOFILE, nullptr, &limit) != 0) return true;
  rlim_t spare = 0;
  for (rlim_t fd = limit.rlim_max; fd-- > 0 && spare < kNeeded;) {
    const absl::StatusOr<std::string> info =
        ReadFile(ProcPath(task.tracee().tid(), "fdinfo/" + std::to_string(fd)));
    spare +=
        !info.ok() || (strtoul(FieldIn(*info, "flags").c_str(), nullptr, 8) & O_CLOEXEC) ? 1 : 0;
  }
  // A monitor with privileges lifts the limit for that time.
  const rlimit lifted = {limit.rlim_cur, limit.rlim_max + kNeeded};
  return spare == kNeeded || (prlimit(pid, RLIMIT_NOFILE, &lifted, nullptr) == 0 &&
                              prlimit(pid, RLIMIT_NOFILE, &limit, nullptr) == 0);
}

int64_t Spawner::Spawn(LeaderTask& task, const Call& call) const {
  Tracee& tracee = task.tracee();
  const std::optional<CloneRequest> request = ParseClone(tracee, call);
  if (!request) return call.args[1] < CLONE_ARGS_SIZE_VER0 ? -EINVAL : -EFAULT;
  const uint64_t flags = request->flags;
  // CLONE_UNTRACED means nothing to a program that no debugger traces.
  Call traced = call;
  if (call.number == SYS_clone) traced.args[0] &= ~uint64_t{CLONE_UNTRACED};
  if (((flags & CLONE_UNTRACED) && call.number != SYS_clone) ||
      ((flags & CLONE_FILES) && !(flags & CLONE_VM))) {
    ledger.WarnOnce("clone",
                    "refused a clone3 with CLONE_UNTRACED, or a clone with CLONE_FILES but not "
                    "CLONE_VM. The program was told EINVAL.");
    return -EINVAL;
  }
  if (flags & CLONE_THREAD) instrumenter.CheckForLibc(task.space_state().sync);
  if (!(flags & CLONE_VM) && !HasSpareDescriptors(task)) return -EAGAIN;
  if (!(flags & CLONE_VM) && !MonitorHasSpareDescriptors(task)) {
    ledger.WarnOnce(
        "descriptors",
        "refused a new process, as mvx-leader is out of descriptors. The program was "
        "told EAGAIN.\nRaise the hard limit: `ulimit -Hn`, or LimitNOFILE= under systemd.");
    return -EAGAIN;
  }
  absl::StatusOr<Task::ChildResources> resources = task.PrepareChild(
      *request, task.space_state().memory.shares_memory, numbering.NewTurnGroup());
  if (!resources.ok()) return -EAGAIN;

  if (task.space_state().memory.shares_memory) tracee.StopBeforeDeath();
  std::optional<Variant::ExpectedChild> expected(std::in_place, task.variant());
  if (tracee.Start(traced) != Stop::kSpawn) return tracee.Result();
  const auto tid = static_cast<pid_t>(tracee.EventMessage());
  wire::Event event;
  wire::Spawn& spawn = *event.mutable_spawn();
  spawn.set_own_tid(OwnTid(tid));
  spawn.set_turn_group(resources->space->turn()->id);
  if (flags & CLONE_PARENT_SETTID)
    spawn.set_tid(tracee.Read<int32_t>(request->parent_tid).value_or(0));
  if (flags & CLONE_PIDFD) spawn.set_pidfd(tracee.Read<int32_t>(request->pidfd).value_or(0));
  // Nothing may wait from here to BeginChild: if the parent died there, the child would never run.
  LeaderTask& child = add_thread(tid);
  spawn.set_thread(static_cast<uint64_t>(child.id()));
  task.Emit(std::move(event));
  if (flags & CLONE_VFORK) task.SendAhead();

  // Its other owner is the child's fiber, so it is alone when the child has been born or killed.
  auto unborn = std::make_shared<std::shared_ptr<bool>>(std::make_shared<bool>());
  const std::weak_ptr<bool> birth = *unborn;
  child.BeginChild(task, *request, *std::move(resources),
                   [unborn = std::move(unborn)] { unborn->reset(); });
  expected.reset();
  // The kernel stores the child's id when the child first runs.
  if ((flags & CLONE_CHILD_SETTID) && (flags & CLONE_VM))
    Fiber::Until([&] { return birth.expired(); });

  if (flags & CLONE_VFORK) {
    // The child runs first, until it executes a program or ends.
    task.Yield([&] { tracee.Continue(); });
  } else {
    tracee.Continue();
  }
  return tracee.Result();
}

}  // namespace mvx
