// The calls that stop in the monitor in a partial run.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "kernel/marshal/outcome.h"
#include "kernel/memory_calls.h"
#include "kernel/proc.h"
#include "leader/partial/migrator.h"
#include "leader/partial/thread.h"

namespace mvx {

namespace {

// Whether an mmap is of data that followers get from the leader's memory, and not from their
// caches.
bool MapsData(LeaderTask& task, const MemoryCall& call) {
  if (!call.maps_file()) return false;
  const std::string path = DescriptorPath(task.tracee().tid(), call.source);
  struct stat status = {};
  struct stat link = {};
  if (stat(path.c_str(), &status) != 0 || lstat(path.c_str(), &link) != 0) return false;
  if (!S_ISREG(status.st_mode)) return status.st_rdev != makedev(1, 5);  // /dev/zero
  if (!(link.st_mode & S_IWUSR) && IsSystemFile(status, ReadLink(path))) return false;
  if (call.shared()) return true;
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return ElfTypeOf(file.get()) == ElfType::kNone;
}

int64_t MapAsItIs(LeaderTask& task, const MemoryCall& call) {
  const bool attaches = call.use == MemoryUse::kAttach;
  Call real = call.Normalized().call;
  if (Span(call.address, attaches ? 1 : call.size)
          .Overlaps({kCodeWindows.start, kLeaderData.start})) {
    if (attaches || call.fixed()) return -ENOMEM;
    real.args[0] = 0;
  }
  return task.tracee().Run(real);
}

bool ChangesThreads(const Syscall* row) {
  return row != nullptr &&
         (row->handling == Handling::kClone || row->handling == Handling::kExec ||
          row->handling == Handling::kExitThread || row->handling == Handling::kExitProcess);
}

// One byte more than the plan has, since it may have ended at memory that is concealed.
Range ExtentOf(const Region& region) {
  return Span(region.address, region.size + (region.cut_short ? 1 : 0));
}

// The buffers that the call fills with plain bytes.
std::vector<Range> InputOf(RemoteCall& call) {
  std::vector<Range> buffers;
  for (const Region& region : call.regions()) {
    if ((region.direction & kOut) && region.element_size() == 1)
      buffers.push_back(Span(region.address, region.size));
  }
  return buffers;
}

}  // namespace

bool PartialThread::HasToPause(const RemoteCall& remote) {
  const Call& call = remote.call();
  const Syscall& row = *remote.row();
  const MemoryCall memory(&row, call);
  if (ChangesThreads(&row) || memory.use == MemoryUse::kAttach || memory.use == MemoryUse::kDetach)
    return true;
  if (memory.shared() && MapsData(task_, memory)) return true;
  // The replica learns of a module's traps only as it enters.
  if (memory.maps_file() && (memory.protection & PROT_EXEC)) return true;
  if (memory.use == MemoryUse::kUnmap && space_->traps().Touches(memory.bytes())) return true;
  // The replica has a copy of foreign memory at best, and the leader has restricted it.
  for (size_t i = 0; i < row.arg_count; ++i) {
    const Range named = Span(
        call.args[i], memory.changes_mappings() && i == 0 && row.arg_count > 1 ? call.args[1] : 1);
    if (row.args[i].kind == Arg::kAddress && !space_->migrator()->foreign().Within(named).empty())
      return true;
  }
  if (task_.turn().members.size() == 1 || row.blocking == Syscall::kNeverBlocks) return false;
  return row.blocking == Syscall::kMayBlock ||
         !parts_.files
              .Identify(task_.process().pid, task_.tracee().tid(),
                        static_cast<int>(call.args[row.fd_arg]))
              ->facts()
              .never_blocks;
}

bool PartialThread::OnCallInside(const Call& call) {
  const Syscall* row = task_.RowOf(call);
  Migrator& migrator = *space_->migrator();
  if (row == nullptr || (row->handling == Handling::kLeader && task_.turn().members.size() == 1 &&
                         migrator.foreign().empty())) {
    return false;
  }
  RemoteCall remote(task_.tracee(), row, call);
  if (remote.summary().overflowed) return false;
  std::vector<Range> concealed;
  bool pauses = HasToPause(remote);
  for (const Region& region : remote.regions()) {
    for (const auto& [range, memory] : migrator.foreign().Within(ExtentOf(region))) {
      if (memory.concealed) concealed.push_back(range);
      pauses |= memory.concealed || (memory.external && (region.direction & kOut));
    }
  }
  if (!pauses) return false;

  const std::vector<Range> input = concealed.empty() ? InputOf(remote) : std::vector<Range>();
  for (const Range range : input) space_->pointers().input().Set(range, true);
  const absl::Cleanup arrived = [&input, space = space_] {
    for (const Range range : input) space->pointers().input().Erase(range);
  };

  // Followers compare the call, and get its effects with the next migration.
  parts_.ledger.CountMonitorCall();
  task_.Enter(remote, RecordHeader::kAttention);
  Pause(wire::GateLeave::CALL);
  if (concealed.empty()) {
    MakeCall(remote);
  } else {
    for (const Range range : concealed) migrator.Reveal(range);
    task_.Withdraw(remote);
  }
  if (paused_) Resume(call.number);
  return true;
}

void PartialThread::OnCallOutside(const Call& call) {
  parts_.ledger.CountMonitorCall();
  StandStill();
  RemoteCall remote(task_.tracee(), task_.RowOf(call), call);
  MakeCall(remote);
}

void PartialThread::MakeCall(RemoteCall& remote) {
  const Call& call = remote.call();
  const Syscall* row = remote.row();
  Release();
  const MemoryCall memory(row, call);
  const bool needs_turn = memory.changes_mappings() || ChangesThreads(row);
  // Wait with the turn: another thread's gate could change the call's data meanwhile.
  if (needs_turn || (owes_wait_ && space_->threads().size() > 1)) TakeTurn();
  if (std::exchange(owes_wait_, false)) {
    parts_.ledger.CountLockstepCall();
    task_.AwaitFollowers();
  }
  if (!needs_turn) Release();

  int64_t value = 0;
  if (memory.use == MemoryUse::kAttach || MapsData(task_, memory)) {
    value = MapAsItIs(task_, memory);
  } else if (row != nullptr && row->handling == Handling::kLeader) {
    const std::optional<int64_t> answer = parts_.calls.AskFeatures(task_, remote);
    value = answer ? *answer : task_.Execute(call);
  } else if (FirstRowOf(call.number).has(kHarmlessAlone)) {
    value = task_.tracee().Run(call);
  } else {
    return parts_.calls.Handle(task_, remote);
  }
  wire::Result result;
  std::string& record = *result.mutable_record();
  record.resize(OutputsOffset(0));
  FinishResult(BytesOf(record).data(), 0, value, 0, 0, false);
  task_.Complete(remote, std::move(result));
}

}  // namespace mvx
