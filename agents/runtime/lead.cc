// The leader's agent: publishes a relaxed call, makes it, and publishes its result.

#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstddef>
#include <ctime>

#include "agents/abi/held.h"
#include "agents/abi/turn.h"
#include "agents/runtime/leading.h"
#include "agents/runtime/shm/touch.h"
#include "kernel/marshal/clock_record.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/redirect.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

bool CallUnchecked(Slot& slot, const Syscall& row, Call call) {
  if (!SuitsAgent(row, sealed_policy.level)) return false;
  AddSecret(row, call);
  slot.unchecked.calls.store(slot.unchecked.calls.load(kRelaxed) + 1, kRelaxed);
  slot.unchecked.in_call.store(true, kRelaxed);
  slot.handoff.result = CallUnlessAttention(&call);
  // The monitor asks for attention and then looks at this, so one of the two sees the other.
  slot.unchecked.in_call.store(false);
  const bool attention = IsRestart(slot.handoff.result) || slot.attention.load() != 0;
  if (attention) slot.handoff.stage = Handoff::kReturned;
  return !attention;
}

// One call on its way through the agent.
class LeadingCall {
 public:
  LeadingCall(Slot& slot, const Syscall& row, const Call& call)
      : slot_(slot), row_(row), call_(call), access_(slot) {}

  bool Run() {
    if (!Classify()) return false;
    if (ordered() && flags_ != 0) BeforeEntry(slot_);
    plan_ = MakePlan(row_, call_, access_);
    if (!SuitsAgent(plan_) || !HasRoom(slot_, plan_.entry_size + plan_.result_size)) return false;
    if (NamesSegment(row_, call_, access_.regions())) return false;
    if (flags_ & RecordHeader::kHeld) return Hold();

    uint8_t* entry = RoomFor(slot_, plan_.entry_size);
    const size_t size = Encode(entry);
    Call real = call_;
    if (yields() && !UsePrivateBuffers(real)) return false;
    AddSecret(row_, real);
    Publish(slot_, entry, size);
    if (closes_queue_) LeaveQueue();
    if (row_.effect == Effect::kCloses) {
      ProcessOf(slot_).SetHint(fd(), 0);
      ProcessOf(slot_).CountClose(fd());
    }
    if (may_block_ && slot_.outputs.last_held != 0) {
      slot_.outputs.last_held = 0;
      if (RunOf(slot_).replies_awaited.load() <= 0) RingBell(RunOf(slot_));
    }
    if (yields() && ordered()) AfterEntry(slot_);
    if (without_turn()) {
      PassTurn(TurnOf(slot_), RunOf(slot_));
      slot_.turn.claim.store(TurnClaim::kNone, std::memory_order_release);
    }
    const int64_t result = Make(real);
    if (without_turn()) {
      ticket_ = TakeTicket(TurnOf(slot_), slot_);
      // The holder may be waiting in a loop that only the monitor can get it out of.
      if (OthersWait(TurnOf(slot_)) && RunOf(slot_).monitor_state.load() == RunPage::kAsleep) {
        RingBell(RunOf(slot_));
      }
      SleepUntilTurn(TurnOf(slot_), ticket_);
    }
    if (row_.receives) ProcessOf(slot_).hints[fd()].has_received.store(result > 0, kRelaxed);
    if (result >= 0) DescribeNewDescriptor(static_cast<uint32_t>(result));
    return Finish(result);
  }

 private:
  uint32_t fd() const { return static_cast<uint32_t>(call_.args[row_.fd_arg]); }
  bool ordered() const { return slot_.sync.ordered; }
  bool yields() const { return flags_ & RecordHeader::kYields; }
  bool without_turn() const { return RunsWithoutTurn(flags_, true, ordered()); }

  // kRestartAlways makes the thread bring the call to the monitor.
  int64_t Make(const Call& real) {
    if (timespec time; AskKernelClock(slot_, real, time) &&
                       LocalAccess::Write(ClockRecord::OutputOf(real), &time, sizeof time)) {
      return 0;
    }
    if (writes_file_) return WriteToFile(slot_, row_, real, access_.regions(), plan_.result_size);
    const int64_t result = CallUnlessAttention(&real);
    return result == 0 && row_.effect == Effect::kStats && FoundQueuedFile() ? kRestartAlways
                                                                             : result;
  }

  // Whether the call has described a file to which held outputs may have yet to be written.
  bool FoundQueuedFile() {
    for (const Region& region : access_.regions()) {
      if (region.direction != kOut) continue;
      const size_t offset = region.size == sizeof(struct stat) ? offsetof(struct stat, st_ino)
                                                               : offsetof(struct statx, stx_ino);
      uint64_t inode = 0;
      LocalAccess::Read(region.kernel_address + offset, &inode, sizeof inode);
      return slot_.policy.queued_files.Contains(inode);
    }
    return false;
  }

  uint16_t Owner() const { return ProcessOf(slot_).hints[fd()].owner.load(kRelaxed); }

  // The monitor has to find the close after all sends, so none may be in another thread's ring.
  bool MayCloseQueue() const {
    return (hint_ & DescriptorHint::kClosable) && ProcessOf(slot_).hints[fd()].users.load() == 0 &&
           (Owner() == slot_.setup.index || Owner() == DescriptorHint::kNobody);
  }

  // The monitor's duplicate lives on until the queue is empty, and would keep the socket in the
  // program's epoll set.
  void LeaveQueue() {
    ProcessPage& process = ProcessOf(slot_);
    process.hints[fd()].owner.store(DescriptorHint::kNobody, kRelaxed);
    if (const int32_t epoll = process.only_epoll.load(kRelaxed); epoll >= 0)
      InsistOn({SYS_epoll_ctl, {static_cast<uint64_t>(epoll), EPOLL_CTL_DEL, fd()}});
    slot_.outputs.last_held = fd() + 1;  // The client may be waiting for the end.
  }

  // Decides whether the agent takes the call, and how.
  bool Classify() {
    if (!slot_.policy.uses_hints || !SuitsAgent(row_, sealed_policy.level)) return false;
    // Only the monitor knows how much of so large a set the kernel looks at.
    if (row_.bound == Bound::kDescriptorTable && static_cast<int>(call_.args[0]) > FD_SETSIZE)
      return false;
    const TurnPage& turn = TurnOf(slot_);
    const bool shared = !ordered() && turn.members.load(kRelaxed) > 1;
    const bool holds = row_.sends && sealed_policy.holds_outputs;
    const bool meets = row_.meets != 0 && sealed_policy.holds_outputs;
    const bool needs_hint =
        holds || meets || row_.receives || (row_.sends && sealed_policy.exempts_files) ||
        (shared && row_.blocking == Syscall::kBlocksOnFd) ||
        IsRelaxed(row_, sealed_policy.level, false) != IsRelaxed(row_, sealed_policy.level, true);
    if (needs_hint) hint_ = HintOf(slot_, fd());
    if (row_.effect == Effect::kCloses && fd() < ProcessPage::kDescriptors)
      hint_ = ProcessOf(slot_).hints[fd()].flags.load(kRelaxed);
    if (needs_hint && (!(hint_ & DescriptorHint::kKnown) ||
                       !IsRelaxed(row_, sealed_policy.level, hint_ & DescriptorHint::kSocket))) {
      return false;
    }
    closes_queue_ = row_.effect == Effect::kCloses && (hint_ & DescriptorHint::kQueued);
    if (closes_queue_ && !MayCloseQueue()) return false;
    // TCP drops such bytes, and other streams do not.
    if (row_.receives && (SocketFlagsOf(row_, call_) & MSG_TRUNC) &&
        !(hint_ & DescriptorHint::kDatagrams)) {
      return false;
    }
    is_exempt_ = row_.sends && (hint_ & DescriptorHint::kExempt);
    if (!is_exempt_ && ((holds && (hint_ & DescriptorHint::kOutside)) ||
                        (meets && MayMeetHeldOutputs(row_, hint_)))) {
      flags_ = RecordHeader::kHeld;
      return (hint_ & DescriptorHint::kQueued) && Owner() == slot_.setup.index;
    }
    writes_file_ = holds || is_exempt_;
    if (writes_file_ && !MayWriteToFile(slot_, row_, call_, hint_)) return false;
    may_block_ = row_.blocking == Syscall::kMayBlock ||
                 (row_.blocking == Syscall::kBlocksOnFd && !(hint_ & DescriptorHint::kNeverBlocks));
    if (may_block_ && IsLongTransfer(row_, call_)) return false;
    // Parallel threads may learn of each other through any call but a mere query.
    if (ordered() ? may_block_ || row_.level != Level::kBase : shared && may_block_)
      flags_ = RecordHeader::kYields;
    // The monitor ends a long turn: that is rare, and not every call can do it.
    return !shared || may_block_ || !OthersWait(turn) || ++slot_.turn.calls < kCallsPerTurn;
  }

  size_t Encode(uint8_t* entry) {
    if (is_exempt_) return EncodeExemptEntry(call_, flags_, entry);
    return EncodeEntry(&row_, call_, access_.regions(), slot_.setup.layout, flags_, nullptr, entry);
  }

  bool UsePrivateBuffers(Call& real) {
    return PrepareOutputs(access_) &&
           Redirect(access_, real, [this](const Region& region) { return PlaceFor(region); });
  }

  // Returns 0 if there is no room.
  uint64_t PlaceFor(const Region& region) {
    if (!MayBeDirect(region) || (hint_ & DescriptorHint::kSocket) ||
        !(row_.sends || row_.receives)) {
      return reinterpret_cast<uint64_t>(region.copy != nullptr ? region.copy
                                                               : access_.Allocate(region.size));
    }
    const auto room = reinterpret_cast<uint64_t>(access_.Allocate(region.size + kPageSize));
    const uint64_t place = room != 0 ? PlaceLike(region, room) : 0;
    if (place != 0 && region.copy != nullptr) LocalAccess::Write(place, region.copy, region.size);
    return place;
  }

  void DescribeNewDescriptor(uint32_t descriptor) {
    if (row_.effect == Effect::kOpens) {
      ProcessOf(slot_).SetHint(descriptor, DescriptorHint::kJustOpened);
    } else if (row_.effect == Effect::kAccepts) {
      if (descriptor < ProcessPage::kDescriptors)
        ProcessOf(slot_).hints[descriptor].has_received.store(false, kRelaxed);
      const bool nonblocking = SocketFlagsOf(row_, call_) & SOCK_NONBLOCK;
      ProcessOf(slot_).SetHint(descriptor, DescriptorHint::kKnown | DescriptorHint::kSocket |
                                               DescriptorHint::kOutside |
                                               (nonblocking ? DescriptorHint::kNeverBlocks : 0));
    }
  }

  // Leaves a call to the monitor, which makes it once the followers have verified its record.
  bool Hold() {
    DescriptorHint& hint = ProcessOf(slot_).hints[fd()];
    // The monitor takes the queue away and then looks at this, so one of the two sees the other.
    if (ordered()) hint.users.fetch_add(1);
    const int64_t result = hint.owner.load() == slot_.setup.index
                               ? TakeIntoQueue(slot_, row_, call_, access_.regions())
                               : -1;
    if (result >= 0) {
      uint8_t* entry = RoomFor(slot_, plan_.entry_size);
      Publish(slot_, entry, Encode(entry));
    }
    if (ordered()) hint.users.fetch_sub(1);
    if (result < 0) return false;
    // Sends to one connection in a row are one reply. This is also the fence after publishing them.
    RunOf(slot_).replies_awaited.fetch_sub(slot_.outputs.last_held != fd() + 1 ? 1 : 0);
    slot_.outputs.last_held = fd() + 1;
    return Finish(result);
  }

  bool Finish(int64_t result) {
    uint8_t* record = RoomFor(slot_, plan_.result_size);
    uint8_t* outputs = record + OutputsOffset(flags_);
    size_t size = CollectOutputs(access_, result, outputs);
    if (Untranslated as_is; yields() && !ApplyOutputs(access_, {outputs, size}, as_is)) {
      result = -EFAULT;  // Another thread took the buffer away meanwhile.
      size = OmitOutputs(access_.regions(), outputs);
    }
    const bool attention = IsRestart(result) || slot_.attention.load(kRelaxed) != 0;
    size = FinishResult(record, flags_, result, ticket_, size, attention);
    constexpr uint16_t kToPeer = DescriptorHint::kSocket | DescriptorHint::kOutside;
    if (const int64_t peer = PeerDescriptor(row_, call_, result, (hint_ & kToPeer) == kToPeer);
        peer >= 0) {
      MarkResult(record, ProcessOf(slot_).MarkOf(static_cast<uint32_t>(peer)));
    }
    if (is_exempt_) MarkIfAllWritten(record, access_.regions());
    Publish(slot_, record, size, without_turn());
    slot_.handoff.result = result;
    if (attention) slot_.handoff.stage = Handoff::kReturned;
    if (ordered() && !attention) AfterResult(slot_);
    return !attention;
  }

  Slot& slot_;
  const Syscall& row_;
  const Call& call_;
  PlanSummary plan_;
  uint8_t flags_ = 0;
  uint16_t hint_ = 0;
  bool may_block_ = false;
  bool writes_file_ = false;
  bool is_exempt_ = false;
  bool closes_queue_ = false;
  uint32_t ticket_ = 0;
  LocalAccess access_;
};

}  // namespace

uint16_t HintOf(Slot& slot, uint32_t fd) {
  if (fd >= ProcessPage::kDescriptors) return 0;
  ProcessPage& process = ProcessOf(slot);
  const uint16_t flags = process.hints[fd].flags.load(kRelaxed);
  if (flags != DescriptorHint::kJustOpened) return flags;
  // Files of /proc, which may need translating, have no size.
  struct stat status;
  if (OwnCall({SYS_fstat, {fd, reinterpret_cast<uint64_t>(&status)}}) != 0 ||
      !S_ISREG(status.st_mode) || status.st_size == 0 ||
      slot.policy.queued_files.Contains(status.st_ino)) {
    return 0;
  }
  process.SetHint(fd, DescriptorHint::kKnown | DescriptorHint::kNeverBlocks);
  return DescriptorHint::kKnown | DescriptorHint::kNeverBlocks;
}

bool Lead(Slot& slot, const Syscall& row, const Call& call) {
  if (slot.attention.load(kRelaxed) != 0 || OwnPermits().is_filtered[row.number].load(kRelaxed))
    return false;
  if (row.is_local) return LeadLocally(slot, row, call);
  if (sealed_policy.is_partial && slot.policy.outside_gates) return CallUnchecked(slot, row, call);
  return LeadingCall(slot, row, call).Run();
}

}  // namespace mvx
