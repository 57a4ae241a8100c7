#include "follower/task/mirror.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "follower/task/mappings.h"
#include "follower/task/task.h"
#include "kernel/initial_stack.h"
#include "kernel/proc.h"
#include "kernel/sandbox.h"
#include "kernel/syscalls/results.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// Starts a call that stops with `event` on its way. A signal from outside makes the kernel abandon
// such a call, and is dropped before the next attempt.
absl::Status StartUntil(Tracee& tracee, const Call& call, Stop event, const char* purpose) {
  while (tracee.Start(call) != event) {
    const int64_t result = tracee.Result();
    if (!IsRestart(result)) {
      return absl::ResourceExhaustedError(
          absl::StrCat("cannot ", purpose, ": ", strerror(static_cast<int>(-result))));
    }
  }
  return absl::OkStatus();
}

void MirrorLimit(FollowerTask& task, const RemoteCall& remote) {
  const Call& call = remote.call();
  // The resource and its new limit come first, or after the id of a process.
  const int first = remote.row()->args[1].points_to_memory() ? 0 : 1;
  const auto pid = first == 1 ? static_cast<int32_t>(call.args[0]) : 0;
  const bool own = pid == 0 || std::ranges::any_of(task.process().threads, [pid](Task* thread) {
                     return AsFollowing(*thread).state().exit_duties.tid == pid;
                   });
  const uint8_t* limit = remote.Input(first + 1, sizeof(rlimit));
  if (own && limit != nullptr && static_cast<int>(call.args[first]) == RLIMIT_STACK) {
    LimitStack(task, Load<uint64_t>(limit));
  }
}

// Leaves the thread alone in an address space that has only the agent.
void BeginProgram(FollowerTask& task, const Call& stub_call, uint64_t turn_group) {
  // In the parallel modes the other threads have run until the leader's call killed them.
  task.MarkMidway();
  Fiber::Until([&task] {
    return std::ranges::all_of(task.process().threads, [&task](Task* thread) {
      return thread == &task || AsFollowing(*thread).stream().empty();
    });
  });
  for (Task* thread : task.process().threads) {
    if (thread != &task) AsFollowing(*thread).state().doomed = true;
  }
  // Any other thread changes its id in exec.
  const bool keeps_id = task.tracee().tid() == task.process().pid;
  task.tracee().SetEscort(keeps_id ? &task.variant().escort() : nullptr);
  ExecuteStub(task, stub_call);
  task.EnterNewProgram(turn_group);
}

}  // namespace

absl::Status Spawn(Task& task, uint64_t flags, absl::FunctionRef<void(pid_t)> adopt) {
  // Every process is the monitor's child, since waiting for one is the leader's business. The ids
  // that the kernel would store are the wrong ones, and the order after a vfork comes from turns.
  const uint64_t own_flags = (flags & (CLONE_VM | CLONE_THREAD | CLONE_SIGHAND)) |
                             (flags & CLONE_VM ? CLONE_FILES : 0) |
                             (flags & CLONE_THREAD ? 0 : CLONE_PARENT);
  Tracee& tracee = task.tracee();
  tracee.SetEscort(nullptr);
  {
    const Variant::ExpectedChild expected(task.variant());
    MVX_RETURN_IF_ERROR(
        StartUntil(tracee, {SYS_clone, {own_flags}}, Stop::kSpawn, "create a thread or process"));
    adopt(static_cast<pid_t>(tracee.EventMessage()));
  }
  tracee.Continue();
  return absl::OkStatus();
}

void LimitStack(FollowerTask& task, uint64_t size) {
  rlimit limit = {};
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = std::min<rlim_t>(size, limit.rlim_max);
  const uint64_t page = task.SpareMemory();
  task.tracee().Write(page, limit);
  Repeat(task, {SYS_setrlimit, {RLIMIT_STACK, page}});
}

Call AwaitStubCall(FollowerTask& task) {
  Tracee& tracee = task.tracee();
  for (Stop stop = tracee.Await(); stop != Stop::kSyscall;) stop = tracee.Resume();
  return tracee.call();
}

void ExecuteStub(FollowerTask& task, const Call& stub_call) {
  Tracee& tracee = task.tracee();
  task.Check(StartUntil(tracee, stub_call, Stop::kExec, "start a variant"));
  tracee.Continue();
  tracee.AdoptRegisters();
  tracee.set_gadget(tracee.regs.rip);
  // A kernel may refuse to part with its vDSO. The variant is not told where that is.
  const uint64_t end = task.variant().layout().reserved().end;
  tracee.Run({SYS_munmap, {end, kUserSpaceEnd - end}});
}

std::optional<int64_t> MirrorCall(FollowerTask& task, const RemoteCall& remote, int64_t value,
                                  const wire::Result& result) {
  const Call& call = remote.call();
  const Handling handling = remote.row()->handling;
  if (handling == Handling::kMap || handling == Handling::kRemap ||
      handling == Handling::kChangeMapping || handling == Handling::kBreak) {
    return MirrorMemoryCall(task, remote, value, result);
  }
  // These can do part of their work and still fail.
  if (handling == Handling::kSignalMask) task.signals().ChangeMask(remote);
  if (handling == Handling::kSignalAction && (value == 0 || value == -EFAULT)) {
    task.signals().ChangeAction(remote, false);
  }
  if (IsError(value)) return value;
  switch (handling) {
    case Handling::kEvery:
      Repeat(task, call);
      break;
    case Handling::kAuxiliaryVector:
      GiveAuxiliaryVector(task, call);
      break;
    case Handling::kOwnMemory: {
      Call own = call;
      own.args[0] = OwnTid(task.tracee().tid());
      return task.tracee().Run(own);
    }
    case Handling::kSignalReturn:
      task.signals().ReturnFromHandler();
      return std::nullopt;
    case Handling::kTidAddress:
      task.state().exit_duties.clear_tid = call.args[0];
      break;
    case Handling::kRobustList:
      task.state().exit_duties.robust_list = call.args[0];
      break;
    case Handling::kResourceLimit:
      MirrorLimit(task, remote);
      break;
    default:
      break;
  }
  return value;
}

void MirrorSpawn(FollowerTask& task, const Call& call) {
  Tracee& tracee = task.tracee();
  const wire::Spawn& spawn = task.Expect(wire::Event::kSpawn).spawn();
  const ThreadId id{spawn.thread()};
  const std::optional<CloneRequest> request = ParseClone(tracee, call);
  if (!request || !task.owner().IsUnused(id)) task.Reject("a thread that cannot exist");
  const uint64_t flags = request->flags;
  Task::ChildResources resources = task.Check(
      task.PrepareChild(*request, spawn.turn_group() == task.turn().id, spawn.turn_group()));

  task.Check(Spawn(task, flags, [&](pid_t tid) {
    task.owner().AddThread(id, tid).BeginChild(task, *request, std::move(resources),
                                               spawn.own_tid());
    if (flags & CLONE_PARENT_SETTID) tracee.Write<int32_t>(request->parent_tid, spawn.tid());
    if (flags & CLONE_PIDFD) tracee.Write<int32_t>(request->pidfd, spawn.pidfd());
    if ((flags & CLONE_CHILD_SETTID) && (flags & CLONE_VM))
      tracee.Write<int32_t>(request->child_tid, spawn.own_tid());
  }));
  task.stream().Pop();
}

Call StubCall(FollowerTask& task) {
  const uint64_t page = task.SpareMemory();
  // One argument, the empty string, which also serves as the path.
  task.tracee().Write(page, std::array<uint64_t, 2>{page + 8, 0});
  return {SYS_execveat, {kStubDescriptor, page + 8, page, 0, AT_EMPTY_PATH}};
}

void MirrorExec(FollowerTask& task, const Call& stub_call) {
  const bool begins_early = task.AwaitEvent().has_exec_begun();
  if (begins_early) {
    BeginProgram(task, stub_call, task.stream().event()->exec_begun());
    task.stream().Pop();
  }
  const wire::Exec& exec = task.Expect(wire::Event::kExec).exec();
  if (!begins_early) BeginProgram(task, stub_call, exec.turn_group());
  const Layout& layout = task.variant().layout();
  Tracee& tracee = task.tracee();
  task.space().code().faults = {exec.faults_on_cpuid(), !exec.allows_counter()};
  LimitStack(task, exec.stack_limit());
  for (const wire::Mapping& mapping : exec.mappings()) MirrorMapping(task, mapping);
  for (const wire::Patch& patch : exec.patches()) MirrorPatch(task, patch);
  task.SetSectionWrapper(layout.FromLeader(LeaderAddress(exec.section_wrapper())));

  std::optional<InitialStack> stack = InitialStack::Parse(exec.stack());
  if (!stack) task.Reject("a damaged stack");
  stack->Relocate([&](uint64_t address) { return layout.FromLeader(LeaderAddress(address)); });
  task.space().code().auxiliary_vector = stack->auxiliary_vector();
  task.space().code().alias = exec.alias();
  tracee.regs.rsp = OwnRange(task, exec.stack_pointer(), exec.stack().size()).start;
  tracee.regs.rip = layout.FromLeader(LeaderAddress(exec.entry()));
  if (!tracee.Write(tracee.regs.rsp, stack->bytes().data(), stack->bytes().size())) {
    task.Reject("a stack without room");
  }
  task.space_state().heap_end = layout.FromLeader(LeaderAddress(exec.heap()));
  task.state().exit_duties = {.tid = exec.own_tid()};
  task.signals().SetMask(exec.signal_mask());
  if (task.hello().own_guards()) task.state().guards.Arm(stack->Get(AT_RANDOM));
  task.stream().Pop();
}

}  // namespace mvx
