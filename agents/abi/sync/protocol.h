// The sync agent's records, and what trampolines tell it. Freestanding.

#ifndef MVX_AGENTS_ABI_SYNC_PROTOCOL_H_
#define MVX_AGENTS_ABI_SYNC_PROTOCOL_H_

#include <cstddef>
#include <cstdint>

#include "agents/abi/offsets.h"
#include "agents/abi/sync/state.h"
#include "proto/record.h"

namespace mvx {

enum class SyncOp : uint8_t {
  // These hold the clock from its time to the next.
  kSection,
  kCall,
  kWrite,
  kReadAddress,  // A follower takes its own value, so nobody may write meanwhile.
  kInitialise,
  // These only wait for the time.
  kRead,
  kAfterCall,
  // The thread lets go of its clocks for a moment. It names no clock.
  kYield,
};

// One use of a clock. The header has the clock as `number` and the tag as `arg_count`. The record
// of an access goes on with the value that the leader found, as 8 or 16 bytes.
struct SyncRecord {
  RecordHeader header;
  uint32_t time = 0;

  // A few bits of the leader's address catch most mix-ups early.
  static constexpr uint8_t Tag(SyncOp op, uint64_t address = 0) {
    return static_cast<uint8_t>(static_cast<uint32_t>(address) * 0x9e37'79b1U >> 27 << 3 |
                                static_cast<uint8_t>(op));
  }
  static constexpr SyncRecord Make(uint8_t tag, ClockNumber clock, uint32_t time,
                                   size_t value_size = 0) {
    return {
        {static_cast<uint32_t>(sizeof(SyncRecord) + value_size), clock, RecordHeader::kSync, tag},
        time};
  }

  bool valid() const { return header.flags == RecordHeader::kSync && header.size >= sizeof *this; }
  SyncOp op() const { return static_cast<SyncOp>(header.arg_count & 7); }
  ClockNumber clock() const { return header.number; }
  bool Is(uint8_t tag) const { return valid() && header.arg_count == tag; }
};
static_assert(sizeof(SyncRecord) == 12);

// What a wrapped function is. The first argument names the object.
enum class SectionKind : uint8_t {
  kObject,
  kMutex = MVX_SECTION_MUTEX,
  kCondition,
  kConditionWait,  // The second argument is its mutex.
  kOnce,
  kProcess,
  kEnding,  // As kProcess, and for the rest of the thread's life.
  kGuard,   // __cxa_guard_acquire. The agent does the work itself.
  // These two may have arguments on the stack.
  kRuntime = MVX_SECTION_RUNTIME,      // As kProcess.
  kUnordered = MVX_SECTION_UNORDERED,  // The program's own code, called from a section.
  kGuardRelease,
  kGuardAbort,
};

// Where a thread goes on when the agent returns.
enum class Resumption : uint8_t {
  kOriginal,  // At the function or instruction itself.
  // At a trap, where the monitor may deliver a signal, and then at the start again.
  kCheckpoint = MVX_RESUME_CHECKPOINT,
  kDone,
};

// Lies in a trampoline, and describes its instruction to the agent.
struct AccessSite {
  // kPoll is a load in a loop that does little else.
  enum Kind : uint8_t { kUpdate, kLoad, kPoll, kStore, kBeginStretch, kEndStretch, kPause };
  // For `base`: the address of this very struct.
  static constexpr int8_t kHere = 16;

  // The distance from this struct to the instruction's own place.
  int32_t origin = 0;
  int32_t displacement = 0;
  Kind kind = kUpdate;
  uint8_t size = 0;
  // Numbers of registers, or negative. A bit test adds the words that its bit's number passes.
  int8_t base = -1;
  int8_t index = -1;
  uint8_t scale = 1;
  int8_t bit = -1;
  // Distances from this struct: to code that runs the instruction on the cell, and by Resumption.
  uint8_t on_cell = 0;
  uint8_t resume[3] = {};
};

// The general registers, by their number in the encoding.
struct SavedRegisters {
  uint64_t of[16];
  uint64_t flags;
};

// The trap of Resumption::kCheckpoint: wrmsr, which is privileged.
inline constexpr char kCheckpointInstruction[] = "\x0f\x30";

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SYNC_PROTOCOL_H_
