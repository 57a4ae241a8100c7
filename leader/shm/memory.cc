#include "leader/shm/memory.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/task/task.h"
#include "monitor/shm/stage.h"

namespace mvx {

namespace {

int FutexCommand(const Call& call) {
  return call.number == SYS_futex ? static_cast<int>(call.args[1]) & FUTEX_CMD_MASK : -1;
}

// Calls about the pages from their first argument on, of which the second gives the size.
bool IsAboutPages(uint64_t number) {
  return number == SYS_msync || number == SYS_mlock || number == SYS_mlock2 ||
         number == SYS_munlock || number == SYS_madvise || number == SYS_mbind ||
         number == SYS_mincore;
}

}  // namespace

bool HoldsSegmentWrites(const RunOptions& options) {
  return options.outputs == Outputs::kHeld || options.policy < Level::kNonsocketRw;
}

bool ChangesSharedFutex(const RemoteCall& call) {
  return call.overlaid() && FutexCommand(call.call()) == FUTEX_WAKE_OP;
}

LeaderSegmentMemory::LeaderSegmentMemory(LeaderTask& task)
    : SegmentBuffers(task, task.notes().inherited.segments), task_(task) {}

void LeaderSegmentMemory::Refuse(const std::string& what, const std::string& remedy) {
  task_.Fail(absl::StrCat("cannot replicate ", what, ".\n", remedy));
}

// Without an agent nothing in the variant writes to a backing unasked, so nothing is left able to.
void LeaderSegmentMemory::OnProtection(const Segment& segment) {
  const bool writable = task_.leader().uses_agent() && segment.Allows(true);
  const uint64_t protection = PROT_READ | (writable ? PROT_WRITE : 0);
  if (task_.tracee().Run({SYS_mprotect, {segment.backing, segment.range.size(), protection}}) !=
      0) {
    task_.Fail("cannot change the protection of a shared segment");
  }
}

template <typename Change>
void LeaderSegmentMemory::Unlocked(Range range, Change change) {
  const Stretch segment = Locate(range.start);
  if (task_.leader().uses_agent() || !segment.Allows(true)) return change();
  // A System V mapping that has been split stays so, and each part counts as an attachment.
  if (segments().external.Within(range).front().attached) range = segment.range;
  const uint64_t start = segment.BackingOf(PageDown(range.start));
  const uint64_t size = PageUp(range.end) - PageDown(range.start);
  task_.tracee().Run({SYS_mprotect, {start, size, PROT_READ | PROT_WRITE}});
  change();
  task_.tracee().Run({SYS_mprotect, {start, size, PROT_READ}});
}

void LeaderSegmentMemory::MakeUnseen(Access& access, const Segment& segment) {
  const auto perform = [&] { PerformInVariant(task_, access, segment.BackingOf(access.address)); };
  if (!Writes(access.kind)) return perform();
  Unlocked(Span(access.address, access.size), perform);
}

void LeaderSegmentMemory::Publish(const std::string& record) {
  wire::Event event;
  event.mutable_shm()->set_access(record);
  task_.Emit(std::move(event));
}

void LeaderSegmentMemory::Replicate(Access& access, const Segment& segment) {
  Leader& leader = task_.leader();
  leader.lockstep().AwaitRoom();
  if (!access.continued) leader.ledger().CountMonitorAccess();
  std::string record(sizeof(AccessHeader) + GivenSize(access.kind, access.size), '\0');
  EncodeRequest(access, leader.layout(), false, BytesOf(record).data());
  if (Writes(access.kind) && HoldsSegmentWrites(leader.options())) {
    Publish(record);
    task_.AwaitFollowers();
  }
  MakeUnseen(access, segment);
  const size_t taken = EncodeOutcome(access, BytesOf(record).data());
  record.append(access.taken, access.taken + taken);
  Publish(record);
}

bool LeaderSegmentMemory::IsChangedBy(RemoteCall& call) const {
  return call.overlaid() && std::ranges::any_of(call.regions(), [this](const Region& region) {
           return (region.direction & kOut) && Touches(Span(region.address, region.size));
         });
}

int64_t LeaderSegmentMemory::ExecuteFutex(Call call) {
  const int command = FutexCommand(call);
  const bool has_second =
      command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE || command == FUTEX_WAKE_OP;
  const uint64_t second = call.args[4];
  for (const int arg : {0, 4}) {
    const Stretch where = Locate(call.args[arg]);
    if (where.shared && where.Allows(false) && (arg == 0 || has_second)) {
      call.args[arg] = where.BackingOf(call.args[arg]);
    }
  }
  if (command != FUTEX_WAKE_OP || call.args[4] == second) return task_.Execute(call);
  int64_t result = 0;
  Unlocked(Span(second, sizeof(uint32_t)), [&] { result = task_.Execute(call); });
  return result;
}

int64_t LeaderSegmentMemory::Execute(Call call) {
  if (call.number == SYS_futex) return ExecuteFutex(call);
  const Range range = Span(call.args[0], call.args[1]);
  if (!IsAboutPages(call.number) || !Touches(range)) return task_.Execute(call);
  const bool removes = call.number == SYS_madvise && static_cast<int>(call.args[2]) == MADV_REMOVE;
  const uint64_t residency = call.args[2];
  int64_t result = 0;
  for (const Stretch& part : segments().external.Cut(range)) {
    call.args[0] = part.shared ? part.backing : part.range.start;
    call.args[1] = part.range.size();
    if (call.number == SYS_mincore) {
      call.args[2] = residency + (part.range.start - range.start) / kPageSize;
    }
    if (!removes) {
      result = task_.Execute(call);
    } else if (part.shared) {
      Unlocked(part.range, [&] { result = task_.tracee().Run(call); });
    }
    if (IsError(result)) break;
  }
  return result;
}

}  // namespace mvx
