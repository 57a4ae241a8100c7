#include "leader/task/calls.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agents/abi/local.h"
#include "kernel/marshal/text.h"
#include "kernel/proc.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/results.h"
#include "leader/memory/scratch.h"
#include "leader/memory/snapshot_growth.h"
#include "leader/task/own_filter.h"
#include "leader/task/priority_locks.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// A Unix datagram names its sender only while that lives. The wait has a limit, as the thread that
// exits need not be one that a full receiver would have blocked.
void AwaitReceivers(LeaderTask& task) {
  const Clock::time_point end = Clock::now() + std::chrono::seconds(5);
  while (task.uses_hints() && task.descriptors().OwesDatagrams() && Clock::now() < end &&
         task.Execute({SYS_poll, {0, 0, 1}}) == 0)
    continue;
}

int64_t RefuseUnknown(RunLedger& ledger, LeaderTask& task, const Call& call) {
  const std::span<const Syscall> rows = RowsOf(call.number);
  // The kernel looks at the descriptor before the command.
  if (FirstRowOf(call.number).args[0].kind == Arg::kFd &&
      task.tracee().Run({SYS_fcntl, {call.args[0], F_GETFD}}) == -EBADF) {
    return -EBADF;
  }
  std::string name = CallName(call.number);
  for (const Condition& condition :
       rows.empty() ? std::span<const Condition>() : rows.front().conditions) {
    if (condition.arg != kNoArg)
      absl::StrAppendFormat(&name, " %#x", static_cast<uint32_t>(call.args[condition.arg]));
  }
  const int error = FirstRowOf(call.number).unknown_error;
  ledger.WarnOnce(name,
                  absl::StrCat("refused ", name, ", which mvx cannot check. The program was told ",
                               strerrorname_np(error), "."));
  return -error;
}

int64_t Refuse(RunLedger& ledger, const Syscall& row) {
  if (!row.silent) {
    const std::string name = absl::StrCat(row.name, row.command[0] != 0 ? " " : "", row.command);
    ledger.WarnOnce(name, absl::StrCat("refused ", name, ". ", row.note, " The program was told ",
                                       strerrorname_np(row.error), "."));
  }
  return -row.error;
}

int64_t EmulateProcessControl(LeaderTask& task, const Call& call) {
  if (static_cast<int>(call.args[0]) == PR_GET_TSC) {
    return task.tracee().Write<int>(call.args[1], PR_TSC_ENABLE) ? 0 : -EFAULT;
  }
  if (geteuid() == 0) return task.tracee().Run(call);
  bool& dumpable = task.space_state().dumpable;
  if (static_cast<int>(call.args[0]) == PR_GET_DUMPABLE) return dumpable;
  if (call.args[1] > 1) return -EINVAL;
  dumpable = call.args[1] == 1;
  return 0;
}

int64_t CopyOwnMemory(RunLedger& ledger, LeaderTask& task, const RemoteCall& remote) {
  const auto pid = static_cast<pid_t>(remote.call().args[0]);
  const auto is_named = [pid](Task* thread) { return OwnTid(thread->tracee().tid()) == pid; };
  if (std::ranges::any_of(task.process().threads, is_named) && !task.space_state().has_segments()) {
    return task.tracee().Run(remote.call());
  }
  return Refuse(ledger, Syscall(*remote.row()).Refused(EPERM, remote.row()->note));
}

// Whether a signal that is due has to come before the call, which could block it, change its
// action or end the thread.
bool YieldsToSignals(Handling handling) {
  return handling == Handling::kSignalMask || handling == Handling::kSignalAction ||
         handling == Handling::kSignalReturn || handling == Handling::kExec ||
         handling == Handling::kExitThread || handling == Handling::kExitProcess;
}

// The row describes the first version of clone_args, and the kernel reads as much as the call says.
void CopyLaterMembers(LeaderTask& task, const Call& call, const Call& real) {
  if (call.args[0] == 0 || call.args[1] <= CLONE_ARGS_SIZE_VER0 || call.args[1] > kPageSize) return;
  std::string rest(call.args[1] - CLONE_ARGS_SIZE_VER0, '\0');
  task.tracee().Read(call.args[0] + CLONE_ARGS_SIZE_VER0, rest.data(), rest.size());
  task.space().Poke(real.args[0] + CLONE_ARGS_SIZE_VER0, rest);
}

// What the agents know of actions goes for all threads that have the space's descriptors.
int64_t ChangeAction(LeaderTask& task, const RemoteCall& call) {
  const int64_t result = task.signals().ChangeAction(call, true);
  if (!task.uses_hints() || task.space_state().has_other_actions)
    task.space().page().permits.ForgetActions();
  return result;
}

// Until a new program makes a call of its own it has had no input but its arguments, and its loader
// need not wait to map private copies of files, or to set the thread pointer.
bool IsLoaders(LeaderTask& task, const RemoteCall& remote) {
  const RunSettings& settings = task.settings();
  if (!task.space_state().memory.is_loading || !settings.whole ||
      settings.policy < Level::kNonsocketRo) {
    return false;
  }
  const MemoryCall call(remote.row(), remote.call());
  return remote.row()->effect == Effect::kSetsThreadPointer || (call.maps_file() && !call.shared());
}

// glibc asks with prlimit64, which is then no more than getrlimit.
bool OnlyReadsLimit(LeaderTask& task, const RemoteCall& call) {
  return call.row()->handling == Handling::kResourceLimit &&
         call.row()->args[2].points_to_memory() && call.call().args[2] == 0 &&
         IsRelaxed(FirstRowOf(SYS_getrlimit), task.settings().policy, false);
}

bool IsPlainMap(const Call& call) {
  const Syscall* row = FindRow(call);
  return row != nullptr && row->is_local && IsPlain(*row, call);
}

int64_t MapAndPatch(const MemoryCalls& parts, LeaderTask& task, const MemoryCall& call,
                    wire::Result& result) {
  LeaderSpace& state = task.space_state();
  const int64_t address = parts.mapper.Map(task, state.memory, call, result);
  const wire::Mapping& mapping = result.mapping();
  if (!mapping.has_file() || !(mapping.protection() & PROT_EXEC)) return address;
  state.sites.Forget();
  if (auto patch = parts.instrumenter.Instrument(task, state.trampolines, state.sync, mapping))
    *result.mutable_patch() = *std::move(patch);
  return address;
}

}  // namespace

int64_t MemoryCalls::Make(LeaderTask& task, const MemoryCall& requested,
                          wire::Result& result) const {
  const MemoryCall call = requested.Normalized();
  LeaderSpace& space = task.space_state();
  space.memory.code.OnCall(call);
  ProcessPage& page = task.space().page();
  if (call.use != MemoryUse::kAdvise)
    page.plain_memory.Remove(call.use == MemoryUse::kAttach ? kAllData : call.pages());
  if (call.second_address != 0) page.plain_memory.Remove(call.NewPages(call.second_address));
  if (space.has_segments() || MayNameSegment(call)) {
    if (const std::optional<int64_t> made = shared_memory.TryMemoryCall(task, call, result))
      return *made;
  }
  const int64_t value = call.use == MemoryUse::kMap     ? MapAndPatch(*this, task, call, result)
                        : call.use == MemoryUse::kRemap ? RemapMemory(task, call)
                                                        : ChangeMapping(task, call, result);
  if (call.use == MemoryUse::kMap && IsPlainMap(call.call) &&
      !space.memory.interpreter.Contains(task.regs().rip)) {
    page.permits.may_map = kLeaderData.Contains(value);
    if (page.permits.may_map) page.plain_memory.Add(call.NewPages(value));
  }
  if (call.use == MemoryUse::kRemap && !IsError(value))
    ExtendRemappedSnapshot(mapper, task, space.memory, call, value, result);
  if (space.has_segments() && !IsError(value))
    shared_memory.AfterMemoryCall(task, call, value, result);
  return value;
}

std::optional<wire::Mapping> Calls::ExtendSnapshot(LeaderTask& task, uint64_t address) {
  return ExtendSnapshotAt(memory_.mapper, task, task.space_state().memory, address);
}

std::optional<int64_t> Calls::SpawnOrExec(LeaderTask& task, RemoteCall& remote) {
  Call real = remote.call();
  const bool spawns = remote.row()->handling == Handling::kClone;
  if (!spawns && !HasDescriptorsForExec(task)) return -EMFILE;
  // In the parallel modes another thread could change the arguments after they were compared.
  std::optional<Scratch> scratch;
  if (task.mode().parallel() || remote.touches_segment()) {
    if (remote.summary().faulty) return -EFAULT;
    scratch.emplace(task, task.scratch(), remote, real);
    if (spawns && remote.row()->args[0].points_to_memory())
      CopyLaterMembers(task, remote.call(), real);
  }
  if (!spawns && task.tracee().Start(real) == Stop::kExec) {
    task.OnNewProgram();
    return std::nullopt;
  }
  const int64_t result = spawns ? spawner_.Spawn(task, real) : task.tracee().Result();
  if (scratch) scratch->Finish();
  return result;
}

std::optional<int64_t> Calls::Perform(LeaderTask& task, RemoteCall& remote, wire::Result& result) {
  const Call& call = remote.call();
  const Handling handling = remote.row()->handling;
  if (remote.touches_segment() && handling != Handling::kExec && handling != Handling::kRefused) {
    task.Fail(absl::StrCat("cannot replicate ", remote.row()->name,
                           " with an argument in external shared memory.\nIf no outside process "
                           "uses the segment, name it in --shm-internal."));
  }
  switch (handling) {
    case Handling::kRefused:
      return Refuse(io_.ledger, *remote.row());
    case Handling::kEmulated:
      return EmulateProcessControl(task, call);
    case Handling::kAuxiliaryVector:
      return GiveAuxiliaryVector(task, call);
    case Handling::kOwnMemory:
      return CopyOwnMemory(io_.ledger, task, remote);
    case Handling::kOwnFilter:
      return ChangeOwnFilter(task, remote);
    case Handling::kMap:
    case Handling::kRemap:
    case Handling::kChangeMapping: {
      const MemoryCall memory_call(remote.row(), call);
      std::optional<Escorted> escorted;
      if (memory_call.maps_file()) escorted.emplace(task);
      return memory_.Make(task, memory_call, result);
    }
    case Handling::kClone:
    case Handling::kExec:
      return SpawnOrExec(task, remote);
    case Handling::kSignalAction:
      return ChangeAction(task, remote);
    case Handling::kSignalMask:
      return task.signals().ChangeMask(remote);
    case Handling::kSignalReturn:
      task.signals().ReturnFromHandler();
      return 0;
    case Handling::kExitProcess:
      AwaitReceivers(task);
      return task.tracee().Run(call);
    default:
      return task.tracee().Run(call);
  }
}

void Calls::Handle(LeaderTask& task, RemoteCall& call) {
  const Syscall* row = call.row();
  if (RefuseByOwnFilter(task, call)) return;
  if (row != nullptr && row->handling == Handling::kLeader) return io_.Handle(task, call);
  if (row != nullptr && row->handling == Handling::kPriorityLock)
    return HandlePriorityLock(task, call, io_.lockstep);
  std::optional<int64_t> value = kRestartAlways;
  wire::Result result;
  if (row == nullptr) {
    task.Enter(call, 0);
    value = RefuseUnknown(io_.ledger, task, call.call());
  } else if (YieldsToSignals(row->handling) && task.deferred().ComesFirst()) {
    task.Enter(call, RecordHeader::kAttention);
  } else {
    task.Enter(call, 0);
    if (row->handling == Handling::kExitThread) task.set_exiting();
    if (IsLoaders(task, call)) {
      // Its first wait is near.
      if (row->effect == Effect::kSetsThreadPointer) task.SendAhead();
    } else if (!IsRelaxed(*row, task.settings().policy, false) && task.scope().checked() &&
               !OnlyReadsLimit(task, call)) {
      io_.lockstep.AwaitApproval(row);
    }
    if (task.exiting()) task.set_may_leave();
    value = Perform(task, call, result);
    if (!value) return;
    task.deferred().Update();
    if (row->has(kChangesSender)) task.descriptors().OnSenderChanged(task.slot_index());
  }
  result.set_record(call.Result(0, *value, 0));
  task.Complete(call, std::move(result));
}

}  // namespace mvx
