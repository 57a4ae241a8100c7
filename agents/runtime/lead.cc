// The leader's agent: publishes a relaxed call, makes it, and publishes its result.

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <ctime>

#include "agents/abi/held.h"
#include "agents/abi/turn.h"
#include "agents/runtime/agent.h"
#include "agents/runtime/shm/touch.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/redirect.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

void AddSecret(const Slot& slot, const Syscall& row, Call& call) {
  uint64_t& carrier = call.args[SecretArg(row)];
  carrier = static_cast<uint32_t>(carrier) | uint64_t{slot.policy.secret} << 32;
}

// A call of the agent's own. It must be one that the policy relaxes.
int64_t OwnCall(const Slot& slot, Call call) {
  AddSecret(slot, *FindRow(call), call);
  return CallNow(&call);
}

// Reads a clock without entering the kernel, if the call is that simple.
bool ReadClock(const Slot& slot, const Syscall& row, const Call& call) {
  const bool of_day = row.effect == Effect::kReadsTimeOfDay && call.args[1] == 0;
  const auto clock = of_day ? CLOCK_REALTIME : static_cast<uint32_t>(call.args[0]);
  constexpr uint32_t kInVdso = 1 << CLOCK_REALTIME | 1 << CLOCK_MONOTONIC |
                               1 << CLOCK_MONOTONIC_RAW | 1 << CLOCK_REALTIME_COARSE |
                               1 << CLOCK_MONOTONIC_COARSE | 1 << CLOCK_BOOTTIME;
  if (slot.policy.kernel_clock == 0 || (!of_day && row.effect != Effect::kReadsClock) ||
      clock >= 32 || !(kInVdso >> clock & 1)) {
    return false;
  }
  timespec time;
  if (reinterpret_cast<int (*)(uint32_t, timespec*)>(slot.policy.kernel_clock)(clock, &time) != 0)
    return false;
  if (of_day) time.tv_nsec /= 1000;  // A timeval has the same form.
  return LocalAccess::Write(call.args[of_day ? 0 : 1], &time, sizeof time);
}

bool CallUnchecked(Slot& slot, const Syscall& row, Call call) {
  if (!SuitsAgent(row, slot.policy.level)) return false;
  AddSecret(slot, row, call);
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
    if (!SuitsAgent(plan_) || !HasRoom(plan_.entry_size + plan_.result_size)) return false;
    if (NamesSegment(row_, call_, access_.regions())) return false;
    if (flags_ & RecordHeader::kHeld) return Hold();

    uint8_t* entry = RoomFor(plan_.entry_size);
    const size_t size = Encode(entry);
    Call real = call_;
    if (yields() && !UsePrivateBuffers(real)) return false;
    AddSecret(slot_, row_, real);
    Publish(entry, size);
    if (closes_queue_) LeaveQueue();
    if (row_.effect == Effect::kCloses) ProcessOf(slot_).SetHint(fd(), 0);
    if (may_block_ && slot_.outputs.last_held != 0) {
      slot_.outputs.last_held = 0;
      if (RunOf(slot_).replies_awaited.load() <= 0) RingBell(RunOf(slot_));
    }
    const bool without_turn = RunsWithoutTurn(flags_, true, ordered());
    if (yields() && ordered()) AfterEntry(slot_);
    if (without_turn) {
      PassTurn(TurnOf(slot_), RunOf(slot_));
      slot_.turn.claim.store(TurnClaim::kNone, std::memory_order_release);
    }
    const int64_t result = ReadClock(slot_, row_, real) ? 0 : CallUnlessAttention(&real);
    if (without_turn) {
      ticket_ = TakeTicket(TurnOf(slot_), slot_);
      // The holder may be waiting in a loop that only the monitor can get it out of.
      if (OthersWait(TurnOf(slot_)) && RunOf(slot_).monitor_state.load() == RunPage::kAsleep) {
        RingBell(RunOf(slot_));
      }
      SleepUntilTurn(TurnOf(slot_), ticket_);
    }
    if (result >= 0) DescribeNewDescriptor(static_cast<uint32_t>(result));
    return Finish(result);
  }

 private:
  uint32_t fd() const { return static_cast<uint32_t>(call_.args[row_.fd_arg]); }
  bool ordered() const { return slot_.sync.ordered; }
  bool yields() const { return flags_ & RecordHeader::kYields; }

  uint8_t HintOf(uint32_t descriptor) {
    if (descriptor >= ProcessPage::kDescriptors) return 0;
    ProcessPage& process = ProcessOf(slot_);
    const uint8_t hint = process.hints[descriptor].flags.load(kRelaxed);
    if (hint != DescriptorHint::kJustOpened || row_.effect == Effect::kCloses) return hint;
    // Files of /proc, which may need translating, have no size.
    struct stat status;
    if (OwnCall(slot_, {SYS_fstat, {descriptor, reinterpret_cast<uint64_t>(&status)}}) != 0 ||
        !S_ISREG(status.st_mode) || status.st_size == 0) {
      return 0;
    }
    process.SetHint(descriptor, DescriptorHint::kKnown | DescriptorHint::kNeverBlocks);
    return DescriptorHint::kKnown | DescriptorHint::kNeverBlocks;
  }

  uint16_t Owner() const { return ProcessOf(slot_).hints[fd()].owner.load(kRelaxed); }

  // The monitor has to find the close after all sends, so none may be in another thread's ring.
  bool MayCloseQueue(uint8_t hint) const {
    return (hint & DescriptorHint::kClosable) &&
           (Owner() == slot_.setup.index || Owner() == DescriptorHint::kNobody);
  }

  // The monitor's duplicate lives on until the queue is empty, and would keep the socket in the
  // program's epoll set.
  void LeaveQueue() {
    ProcessPage& process = ProcessOf(slot_);
    process.hints[fd()].owner.store(DescriptorHint::kNobody, kRelaxed);
    if (const int32_t epoll = process.only_epoll.load(kRelaxed); epoll >= 0) {
      const Call removal = {SYS_epoll_ctl, {static_cast<uint64_t>(epoll), EPOLL_CTL_DEL, fd()}};
      // A monitor that wants the thread may turn it away from the call.
      while (OwnCall(slot_, removal) == kRestartAlways) continue;
    }
    slot_.outputs.last_held = fd() + 1;  // The client may be waiting for the end.
  }

  // Decides whether the agent takes the call, and how.
  bool Classify() {
    if (!slot_.policy.uses_hints || !SuitsAgent(row_, slot_.policy.level)) return false;
    const TurnPage& turn = TurnOf(slot_);
    const bool shared = !ordered() && turn.members.load(kRelaxed) > 1;
    const bool holds = row_.sends && slot_.policy.holds_outputs;
    const bool needs_hint =
        holds || row_.receives || (shared && row_.blocking == Syscall::kBlocksOnFd) ||
        IsRelaxed(row_, slot_.policy.level, false) != IsRelaxed(row_, slot_.policy.level, true);
    const uint8_t hint = needs_hint || row_.effect == Effect::kCloses ? HintOf(fd()) : 0;
    if (needs_hint && (!(hint & DescriptorHint::kKnown) ||
                       !IsRelaxed(row_, slot_.policy.level, hint & DescriptorHint::kSocket))) {
      return false;
    }
    closes_queue_ = row_.effect == Effect::kCloses && (hint & DescriptorHint::kQueued);
    if (closes_queue_ && !MayCloseQueue(hint)) return false;
    if (holds && (hint & DescriptorHint::kOutside)) {
      flags_ = RecordHeader::kHeld;
      return (hint & DescriptorHint::kQueued) && Owner() == slot_.setup.index;
    }
    if (holds && !PassesUnderHeld(row_)) return false;
    may_block_ = row_.blocking == Syscall::kMayBlock ||
                 (row_.blocking == Syscall::kBlocksOnFd && !(hint & DescriptorHint::kNeverBlocks));
    // Parallel threads may learn of each other through any call but a mere query.
    if (ordered() ? may_block_ || row_.level != Level::kBase : shared && may_block_)
      flags_ = RecordHeader::kYields;
    // The monitor ends a long turn: that is rare, and not every call can do it.
    return !shared || may_block_ || !OthersWait(turn) || ++slot_.turn.calls < kCallsPerTurn;
  }

  bool HasRoom(uint64_t size) const { return Unread() + size <= slot_.policy.ring_limit; }
  uint64_t Unread() const {
    return slot_.ring.written.load(kRelaxed) - slot_.ring.consumed.load(std::memory_order_acquire);
  }

  // Where to put together a record of at most `size` bytes: in its place in the ring, unless it
  // would wrap around there.
  uint8_t* RoomFor(size_t size) const {
    const size_t offset = slot_.ring.written.load(kRelaxed) % Ring::kCapacity;
    return offset + size <= Ring::kCapacity ? slot_.ring.bytes + offset : slot_.record;
  }

  size_t Encode(uint8_t* entry) {
    return EncodeEntry(&row_, call_, access_.regions(), slot_.setup.layout, flags_, nullptr, entry);
  }

  [[gnu::always_inline]] void Publish(const uint8_t* record, size_t size) {
    const uint64_t position = slot_.ring.written.load(kRelaxed);
    if (record != slot_.ring.bytes + position % Ring::kCapacity)
      slot_.ring.CopyIn(position, record, size);
    slot_.ring.written.store(position + size, std::memory_order_release);
    if (RunOf(slot_).NeedsBell(false, Unread() > slot_.policy.ring_limit / 2))
      RingBell(RunOf(slot_));
  }

  bool UsePrivateBuffers(Call& real) {
    return PrepareOutputs(access_) && Redirect(access_, real, [this](const Region& region) {
             return reinterpret_cast<uint64_t>(
                 region.copy != nullptr ? region.copy : access_.Allocate(region.size));
           });
  }

  void DescribeNewDescriptor(uint32_t descriptor) {
    if (row_.effect == Effect::kOpens) {
      ProcessOf(slot_).SetHint(descriptor, DescriptorHint::kJustOpened);
    } else if (row_.effect == Effect::kAccepts) {
      const bool nonblocking = SocketFlagsOf(row_, call_) & SOCK_NONBLOCK;
      ProcessOf(slot_).SetHint(descriptor, DescriptorHint::kKnown | DescriptorHint::kSocket |
                                               DescriptorHint::kOutside |
                                               (nonblocking ? DescriptorHint::kNeverBlocks : 0));
    }
  }

  // Leaves a send to the monitor, which makes it once the followers have verified its record.
  bool Hold() {
    const int64_t size = HoldableSize(row_, call_, access_.regions());
    std::atomic<int32_t>& credit = ProcessOf(slot_).hints[fd()].credit;
    if (size <= 0 || size > credit.load(kRelaxed) || RunOf(slot_).queues_full.load(kRelaxed))
      return false;
    const int64_t result = row_.payload == Payload::kFile ? PublishFileData(size) : size;
    if (result <= 0) return false;
    credit.fetch_sub(static_cast<int32_t>(result), kRelaxed);
    uint8_t* entry = RoomFor(plan_.entry_size);
    Publish(entry, Encode(entry));
    // Sends to one connection in a row are one reply. This is also the fence after publishing them.
    RunOf(slot_).replies_awaited.fetch_sub(slot_.outputs.last_held != fd() + 1 ? 1 : 0);
    slot_.outputs.last_held = fd() + 1;
    return Finish(result);
  }

  // Publishes what sendfile would send, and moves the offset as it would. Returns as it would.
  int64_t PublishFileData(uint64_t size) {
    constexpr size_t kHeader = sizeof(RecordHeader);
    // Without a region the monitor has to move the file's own offset.
    if (size + kHeader > kMaxAgentRecord || !HasRoom(size + kPageSize) ||
        access_.regions().empty() ||
        !(HintOf(static_cast<uint32_t>(call_.args[1])) & DescriptorHint::kNeverBlocks)) {
      return 0;
    }
    const Region& offset = access_.regions().front();
    const auto position = Load<uint64_t>(offset.copy);
    if (!LocalAccess::Write(offset.address, &position, sizeof position)) return 0;
    uint8_t* record = RoomFor(kHeader + size);
    const auto data = reinterpret_cast<uint64_t>(record + kHeader);
    const int64_t result = OwnCall(slot_, {SYS_pread64, {call_.args[1], data, size, position}});
    if (result <= 0) return result;
    const uint64_t end = position + result;
    LocalAccess::Write(offset.address, &end, sizeof end);
    const auto record_size = static_cast<uint32_t>(kHeader + result);
    Store(record, RecordHeader{.size = record_size, .flags = RecordHeader::kFileData});
    Publish(record, record_size);
    return result;
  }

  bool Finish(int64_t result) {
    uint8_t* record = RoomFor(plan_.result_size);
    uint8_t* outputs = record + OutputsOffset(flags_);
    size_t size = CollectOutputs(access_, result, outputs);
    if (Untranslated as_is; yields() && !ApplyOutputs(access_, {outputs, size}, as_is)) {
      result = -EFAULT;  // Another thread took the buffer away meanwhile.
      size = OmitOutputs(access_.regions(), outputs);
    }
    const bool attention = IsRestart(result) || slot_.attention.load(kRelaxed) != 0;
    Publish(record, FinishResult(record, flags_, result, ticket_, size, attention));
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
  bool may_block_ = false;
  bool closes_queue_ = false;
  uint32_t ticket_ = 0;
  LocalAccess access_;
};

}  // namespace

bool Lead(Slot& slot, const Syscall& row, const Call& call) {
  if (slot.attention.load(kRelaxed) != 0) return false;
  if (slot.policy.outside_gates) return CallUnchecked(slot, row, call);
  return LeadingCall(slot, row, call).Run();
}

}  // namespace mvx
