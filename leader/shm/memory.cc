#include "leader/shm/memory.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/syscalls/results.h"
#include "leader/shm/patching.h"
#include "monitor/shm/stage.h"

namespace mvx {

namespace {

// The leader's SegmentState.
struct SegmentsAndSites : Segments {
  SegmentSites sites;
};

}  // namespace

LeaderSegmentMemory::LeaderSegmentMemory(LeaderTask& task, SegmentRegistry& registry)
    : SegmentMemory(task, OpenState<SegmentsAndSites>(task.space_state().segments)),
      task_(task),
      registry_(registry) {}

SegmentSites& LeaderSegmentMemory::sites() const {
  return static_cast<SegmentsAndSites&>(segments()).sites;
}

bool LeaderSegmentMemory::AgreeOnInterlude() {
  // A loop that polls a segment makes no call and cannot be stepped, so this is the place to get
  // in.
  if (!task_.wants_interlude() && !IsNearlyHot(sites(), task_.regs().rip)) return false;
  wire::Event event;
  event.mutable_shm()->set_attention(true);
  task_.Emit(std::move(event));
  return true;
}

void LeaderSegmentMemory::OnAccessForAgent(uint64_t site) { PatchAccessIfHot(*this, site); }

void LeaderSegmentMemory::Refuse(const std::string& what, const std::string& remedy) {
  task_.Fail(absl::StrCat("cannot replicate ", what, ".\n", remedy));
}

// Without an agent nothing in the variant writes to a backing unasked, so nothing is left able to.
void LeaderSegmentMemory::OnProtection(const Segment& segment) {
  const bool writable = setup().run.uses_agent() && segment.Allows(true);
  const uint64_t protection = PROT_READ | (writable ? PROT_WRITE : 0);
  if (task_.tracee().Run({SYS_mprotect, {segment.backing, segment.range.size(), protection}}) !=
      0) {
    task_.Fail("cannot change the protection of a shared segment");
  }
}

template <typename Change>
void LeaderSegmentMemory::Unlocked(Range range, Change change) {
  const Stretch segment = Locate(range.start);
  if (setup().run.uses_agent() || !segment.Allows(true)) return change();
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
  setup().lockstep.AwaitRoom();
  if (!access.continued) setup().ledger.CountMonitorAccess();
  std::string record(sizeof(AccessHeader) + GivenSize(access.kind, access.size), '\0');
  EncodeRequest(access, task_.variant().layout(), false, BytesOf(record).data());
  if (Writes(access.kind) && setup().holds_writes() && !segment.exempt) {
    Publish(record);
    task_.AwaitFollowers();
  }
  MakeUnseen(access, segment);
  const size_t taken = EncodeOutcome(access, BytesOf(record).data());
  record.append(access.taken, access.taken + taken);
  Publish(record);
}

bool LeaderSegmentMemory::IsChangedBy(RemoteCall& call) const {
  return std::ranges::any_of(call.regions(), [this](const Region& region) {
    return (region.direction & kOut) && Touches(Span(region.address, region.size));
  });
}

int64_t LeaderSegmentMemory::ExecuteFutex(const MemoryCall& call) {
  const auto backing_of = [this](uint64_t address) {
    const Stretch where = Locate(address);
    return where.shared && where.Allows(false) ? where.BackingOf(address) : address;
  };
  const uint64_t second = call.second_address;
  Call real = call.call;
  real.args[0] = backing_of(call.address);
  if (second != 0) real.args[4] = backing_of(second);
  if (call.command != FUTEX_WAKE_OP || real.args[4] == second) return task_.Execute(real);
  int64_t result = 0;
  Unlocked(Span(second, sizeof(uint32_t)), [&] { result = task_.Execute(real); });
  return result;
}

int64_t LeaderSegmentMemory::Execute(const MemoryCall& call) {
  if (call.use == MemoryUse::kFutex) return ExecuteFutex(call);
  // Only calls about pages have a range.
  if (!Touches(call.bytes())) return task_.Execute(call.call);
  int64_t result = 0;
  for (const Stretch& part : segments().external.Cut(call.bytes())) {
    const Call real = call.ForPart(part.range, part.shared ? part.backing : part.range.start);
    if (!call.punches_hole()) {
      result = task_.Execute(real);
    } else if (part.shared) {
      Unlocked(part.range, [&] { result = task_.tracee().Run(real); });
    }
    if (IsError(result)) break;
  }
  return result;
}

}  // namespace mvx
