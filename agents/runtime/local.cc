// Local calls and the timestamp counter, on both sides. agents/abi/local.h says what those are.

#include "agents/abi/local.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <optional>

#include "agents/runtime/leading.h"
#include "agents/runtime/shm/touch.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"

namespace mvx {

namespace {

constexpr int64_t kDeclined = -1;

// The copy of what the call's second argument points to, or null.
const uint8_t* InputOf(std::span<const Region> plan) {
  return !plan.empty() && plan.front().arg == 1 ? plan.front().copy : nullptr;
}

// Each host would free the pages of MADV_FREE at another time.
Call AsMade(const Syscall& row, Call call) {
  if (row.memory == MemoryUse::kAdvise) call.args[2] = MADV_DONTNEED;
  return call;
}

int64_t ChangeMemory(Slot& slot, const Syscall& row, const Call& call) {
  PlainMemory& known = ProcessOf(slot).plain_memory;
  const bool maps = row.memory == MemoryUse::kMap;
  Range pages = Span(call.args[0], PageUp(call.args[1]));
  if (maps ? !OwnPermits().may_map : !known.Contains(pages)) return kDeclined;
  const int64_t result = OwnCall(AsMade(row, call));
  if (IsError(result)) return kDeclined;
  if (row.memory == MemoryUse::kUnmap) known.Remove(pages);
  if (!maps) return result;
  pages = Span(result, pages.size());
  if (!kLeaderData.Contains(pages.start)) return kDeclined;
  known.Add(pages);
  return result;
}

// Makes the call without its output. Returns the mask from before.
std::optional<uint64_t> SetMask(Slot& slot, const Syscall& row, Call call, const uint8_t* set) {
  uint64_t before = 0;
  call.args[1] = reinterpret_cast<uint64_t>(set);
  call.args[2] = reinterpret_cast<uint64_t>(&before);
  AddSecret(row, call);
  if ((sealed_policy.leads ? CallUnlessAttention(&call) : CallNow(&call)) != 0) return std::nullopt;
  if (set != nullptr)
    slot.signal_mask = ChangedMask(before, static_cast<int>(call.args[0]), Load<uint64_t>(set));
  return before;
}

int64_t ChangeMask(Slot& slot, const Syscall& row, const Call& call, const uint8_t* set) {
  const uint64_t output = call.args[2];
  if (uint64_t word = 0; (sealed_policy.leads && !slot.policy.may_change_mask) ||
                         (output != 0 && (LocalAccess::Read(output, &word, sizeof word) == 0 ||
                                          !LocalAccess::Write(output, &word, sizeof word)))) {
    return kDeclined;
  }
  const std::optional<uint64_t> before = SetMask(slot, row, call, set);
  if (before && output != 0) LocalAccess::Write(output, &*before, sizeof *before);
  return before ? 0 : kDeclined;
}

// It takes a question about a handler, and one that is set again.
int64_t KeepAction(const Slot& slot, const Call& call, const uint8_t* input) {
  const Permits& permits = sealed_policy.leads ? OwnPermits() : ProcessOf(slot).permits;
  const auto signal = static_cast<int>(call.args[0]);
  if (!IsSignal(signal) || !(permits.known_actions & SignalBit(signal))) return kDeclined;
  const SignalAction& present = permits.actions[signal - 1];
  if (input != nullptr) {
    auto wanted = Load<SignalAction>(input);
    wanted.mask &= ~kUnblockable;
    if (wanted != present) return kDeclined;
  }
  return call.args[2] == 0 || LocalAccess::Write(call.args[2], &present, sizeof present)
             ? 0
             : kDeclined;
}

int64_t ChangeSignals(Slot& slot, const Syscall& row, const Call& call,
                      std::span<const Region> plan) {
  return row.handling == Handling::kSignalMask ? ChangeMask(slot, row, call, InputOf(plan))
                                               : KeepAction(slot, call, InputOf(plan));
}

int64_t SetCounterMode(uint64_t mode) {
  const Call call = {SYS_prctl, {PR_SET_TSC, mode, 0, 0, 0, uint64_t{sealed_policy.secret} << 32}};
  return CallNow(&call);
}

// Unless the clocks are fast, the instruction has to trap in the program's code.
bool LeadCounter(Slot& slot, bool with_processor, CounterRecord& reading) {
  const bool traps = slot.policy.kernel_clock == 0;
  if (slot.attention.load(kRelaxed) != 0 || !MayLeadLocally(slot, sizeof reading) ||
      (traps && SetCounterMode(PR_TSC_ENABLE) != 0)) {
    return false;
  }
  unsigned processor = 0;
  reading.time = with_processor ? __builtin_ia32_rdtscp(&processor) : __builtin_ia32_rdtsc();
  reading.processor = processor;
  while (traps && SetCounterMode(PR_TSC_SIGSEGV) == kRestartAlways) continue;
  if (reading.processor != processor) return false;
  PublishShort(slot, reading);
  return true;
}

bool FollowCounter(Slot& slot, CounterRecord& reading) {
  const size_t size = AwaitRecord(slot);
  if (!IsCounterRecord(slot.incoming, size) ||
      Load<CounterRecord>(slot.incoming).trap != reading.trap) {
    return false;
  }
  reading = Load<CounterRecord>(slot.incoming);
  ConsumeWithProof(slot, slot.incoming, size);
  return true;
}

}  // namespace

bool LeadLocally(Slot& slot, const Syscall& row, const Call& call) {
  if (!IsLocal(row, sealed_policy.level) || !IsPlain(row, call)) return false;
  LocalAccess access(slot);
  const PlanSummary plan = MakePlan(row, call, access);
  if (!SuitsAgent(plan) || !MayLeadLocally(slot, plan.entry_size + plan.result_size) ||
      NamesSegment(row, call, access.regions())) {
    return false;
  }
  const int64_t result = row.memory != MemoryUse::kNone
                             ? ChangeMemory(slot, row, call)
                             : ChangeSignals(slot, row, call, access.regions());
  if (result == kDeclined) return false;

  uint8_t* record = RoomFor(slot, plan.entry_size);
  Publish(slot, record,
          EncodeEntry(&row, call, access.regions(), slot.setup.layout, 0, nullptr, record));
  record = RoomFor(slot, plan.result_size);
  const size_t size = CollectOutputs(access, result, record + OutputsOffset(0));
  const bool attention = slot.attention.load(kRelaxed) != 0;
  Publish(slot, record, FinishResult(record, 0, result, 0, size, attention));
  slot.handoff.result = result;
  if (attention) slot.handoff.stage = Handoff::kReturned;
  return !attention;
}

bool RepeatLocalCall(Slot& slot, const Syscall& row, const Call& call, std::span<const Region> plan,
                     int64_t& result) {
  if (!IsPlain(row, call) || IsError(result)) return false;
  if (row.memory == MemoryUse::kNone) return (result = ChangeSignals(slot, row, call, plan)) == 0;
  Call real = AsMade(row, call);
  if (row.memory != MemoryUse::kMap) return (result = OwnCall(real)) == 0;
  if (!kLeaderData.Contains(result)) return false;
  real.args[0] = slot.setup.layout.FromLeader(LeaderAddress(result));
  real.args[3] |= MAP_FIXED_NOREPLACE | MAP_NORESERVE;
  result = OwnCall(real);
  return !IsError(result);
}

bool ReadCounter(Slot& slot, const Call& call) {
  const bool with_processor = call.number & kWithProcessor;
  CounterRecord reading = {.trap = OnWire(slot.setup.layout.ToLeader(call.args[2]))};
  if (!(sealed_policy.leads ? LeadCounter(slot, with_processor, reading)
                            : FollowCounter(slot, reading))) {
    return false;
  }
  slot.handoff.result = static_cast<int64_t>(reading.time);
  // The trampoline takes rcx back from there.
  if (with_processor) slot.shm.rcx = static_cast<uint32_t>(reading.processor);
  return true;
}

}  // namespace mvx
