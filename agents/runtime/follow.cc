// A follower's agent: compares a call with the leader's, and takes the leader's result.

#include "agents/abi/turn.h"
#include "agents/runtime/agent.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"

namespace mvx {

namespace {

// Translates the leader's addresses. Epoll cookies that need a table are left to the monitor.
class WindowTranslator {
 public:
  explicit WindowTranslator(const Slot& slot)
      : layout_(slot.setup.layout), cookies_differ_(ProcessOf(slot).cookies_differ.load() != 0) {}

  bool Translate(Field::Kind kind, uint64_t& value) const {
    value = layout_.FromLeader(LeaderAddress(value));
    return kind != Field::kCookie || !cookies_differ_;
  }
  bool Register(uint64_t leaders, uint64_t own) const {
    return !cookies_differ_ && layout_.FromLeader(LeaderAddress(leaders)) == own;
  }

 private:
  const Layout& layout_;
  bool cookies_differ_;
};

bool Equal(const uint8_t* a, const uint8_t* b, size_t size) {
  size_t at = 0;
  for (; at + 8 <= size; at += 8) {
    if (Load<uint64_t>(a + at) != Load<uint64_t>(b + at)) return false;
  }
  for (; at < size; ++at) {
    if (a[at] != b[at]) return false;
  }
  return true;
}

}  // namespace

bool AwaitRing(Slot& slot) {
  Ring& ring = slot.ring;
  const uint64_t position = ring.consumed.load(std::memory_order_relaxed);
  while (ring.written.load(std::memory_order_acquire) == position) {
    const uint32_t wakeups = slot.sleep.wakeups.load();
    slot.sleep.sleeping.store(1);
    const bool attention = slot.attention.load() != 0;
    if (ring.written.load() == position) {
      if (attention) return false;
      if (RunOf(slot).wants_progress.load() != 0) RingBell(RunOf(slot));
      SharedFutex(slot.sleep.wakeups, FUTEX_WAIT_BITSET, wakeups, FUTEX_BITSET_MATCH_ANY);
    }
    slot.sleep.sleeping.store(0, std::memory_order_relaxed);
  }
  return true;
}

// The monitor puts whole records in the ring, of at most kMaxAgentRecord.
size_t AwaitRecord(Slot& slot) {
  Ring& ring = slot.ring;
  const uint64_t position = ring.consumed.load(std::memory_order_relaxed);
  if (!AwaitRing(slot)) return 0;
  ring.CopyOut(position, slot.incoming, kShortRecord);
  const auto size = Load<uint32_t>(slot.incoming);
  if (size <= kShortRecord) return size;
  if (size > kMaxAgentRecord) return 0;
  ring.CopyOut(position, slot.incoming, size);
  return size;
}

// Whatever does not match goes to the monitor, which looks again and reports the divergence.
bool Follow(Slot& slot, const Syscall& row, const Call& call) {
  LocalAccess access(slot);
  const bool ordered = slot.sync.ordered;
  if ((ordered && row.is_local) || !SuitsAgent(MakePlan(row, call, access))) return false;

  if (ordered) BeforeEntry(slot);
  size_t size = AwaitRecord(slot);
  if (size == 0) return false;
  const auto header = Load<RecordHeader>(slot.incoming);
  const uint8_t flags = header.flags & kAgentEntryFlags;
  const size_t own_size = IsExemptEntry(header)
                              ? EncodeExemptEntry(call, flags, slot.record)
                              : EncodeEntry(&row, call, access.regions(), slot.setup.layout, flags,
                                            nullptr, slot.record);
  if (own_size != size || !Equal(slot.record, slot.incoming, size)) return false;
  slot.handoff.stage = Handoff::kEntered;
  slot.handoff.entry_flags = flags;
  const bool without_turn = RunsWithoutTurn(flags, true, ordered);
  if (without_turn) PassTurn(TurnOf(slot), RunOf(slot));
  if (ordered && (flags & RecordHeader::kYields)) AfterEntry(slot);
  ConsumeWithProof(slot, slot.record, size);

  size = AwaitRecord(slot);
  const size_t offset = OutputsOffset(flags);
  const auto result = Load<ResultHeader>(slot.incoming);
  if (size < offset || !(result.record.flags & RecordHeader::kResult)) return false;
  if (without_turn) {
    TurnPage& turn = TurnOf(slot);
    const auto ticket = Load<uint32_t>(slot.incoming + sizeof result);
    if (turn.serving.load() == ticket - 1)
      StepAsideUntil([&] { return turn.serving.load() == ticket; });
    SleepUntilTurn(turn, ticket);
  }
  int64_t value = OwnResult(result, access.regions());
  WindowTranslator translator(slot);
  if (!(row.is_local ? RepeatLocalCall(slot, row, call, access.regions(), value)
                     : ApplyOutputs(access, {slot.incoming + offset, size - offset}, translator))) {
    return false;
  }
  Consume(slot, size);

  const bool attention = result.record.flags & RecordHeader::kAttention;
  slot.handoff.result = value;
  slot.handoff.stage = attention ? Handoff::kReturned : Handoff::kUntouched;
  if (ordered && !attention) AfterResult(slot);
  return !attention;
}

}  // namespace mvx
