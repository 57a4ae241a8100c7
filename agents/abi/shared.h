// The memory that agents share with their monitor. A variant can write to all of it, so a monitor
// copies what it reads from here and bounds the copy. Freestanding.

#ifndef MVX_AGENTS_ABI_SHARED_H_
#define MVX_AGENTS_ABI_SHARED_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "agents/abi/shm/state.h"
#include "agents/abi/sync/state.h"
#include "kernel/layout.h"
#include "kernel/syscalls/row.h"
#include "proto/ring.h"

namespace mvx {

// One for the run.
struct RunPage {
  enum MonitorState : uint32_t {
    kAwake,
    kNapping,  // It will look at the rings soon, unasked.
    kDozing,   // The same, for sync records alone.
    kAsleep,
  };

  // Whether an agent that has just published a record has to ring. It needs no fence for that: the
  // monitor looks at the rings once more, a while after it has said that it dozes or sleeps.
  bool NeedsBell(bool is_sync_record, bool ring_is_crowded) const {
    const uint32_t state = monitor_state.load(std::memory_order_relaxed);
    return state == kAsleep || (state == kDozing && !is_sync_record) ||
           (state != kAwake && ring_is_crowded);
  }

  // The monitor waits on this futex, for agents, its tracees and its network alike.
  std::atomic<uint32_t> bell;
  std::atomic<uint32_t> monitor_state;
  // Leader: held outputs take too much memory, so the monitor decides on each send.
  alignas(64) std::atomic<uint32_t> queues_full;
  // Leader: how many more replies the monitor waits for before it wants to hear of held outputs.
  std::atomic<int32_t> replies_awaited;
  // Follower: the monitor wants to hear as soon as an agent has run out of events.
  std::atomic<uint32_t> wants_progress;
};

// One for all threads and processes that share writable memory, of which one at a time runs the
// program's code. On the leader it is a ticket lock. The tickets are the logical clock that
// followers repeat.
struct TurnPage {
  static constexpr uint32_t kLanes = 32;

  std::atomic<uint32_t> next;
  std::atomic<uint32_t> serving;
  std::atomic<uint32_t> members;
  // How many threads the monitor waits for, and how many agents sleep, by ticket modulo kLanes.
  std::atomic<uint16_t> monitor_waits[kLanes];
  std::atomic<uint16_t> sleepers[kLanes];
  // The wall of clocks, for the parallel modes. Few of its pages are ever touched.
  SyncClock clocks[kClocks];
};

// What the leader's agent knows of one descriptor.
struct DescriptorHint {
  enum Flags : uint8_t {
    kKnown = 1 << 0,
    kSocket = 1 << 1,
    kNeverBlocks = 1 << 2,
    // What is sent to it leaves the run, so it has to be verified first under held outputs.
    kOutside = 1 << 3,
    // The monitor holds a queue for it, which the thread in slot `owner` may add to.
    kQueued = 1 << 4,
    // The agent opened it for reading, and has not looked at it yet.
    kJustOpened = 1 << 5,
    // With kQueued: an agent may close it. It has no twin, and is in no epoll set but `only_epoll`.
    kClosable = 1 << 6,
  };
  static constexpr uint16_t kNobody = UINT16_MAX;

  std::atomic<uint8_t> flags;
  std::atomic<uint16_t> owner;
  // How many more bytes the queue takes.
  std::atomic<int32_t> credit;
};

// One for each address space.
struct ProcessPage {
  static constexpr size_t kDescriptors = 65536;

  // Follower: some epoll cookie is not the translation of the leader's, so the monitor maps them.
  std::atomic<uint32_t> cookies_differ;
  // Leader: no hint at or above this has ever been set.
  std::atomic<uint32_t> hints_used;
  // Leader: see DescriptorHint::kClosable. Negative if there is no epoll set.
  std::atomic<int32_t> only_epoll;
  DescriptorHint hints[kDescriptors];

  void SetHint(uint32_t fd, uint8_t flags) {
    if (fd >= kDescriptors) return;
    hints[fd].flags.store(flags, std::memory_order_relaxed);
    if (fd >= hints_used.load(std::memory_order_relaxed)) hints_used.store(fd + 1);
  }
};

// The largest record that an agent handles. Larger calls go to the monitor.
inline constexpr size_t kMaxAgentRecord = size_t{136} << 10;

// One for each thread, behind its GS base.
struct Slot {
  // How far the agent got with the call that it leaves to the monitor.
  enum Handoff : uint8_t {
    kUntouched,
    kEntered,   // Follower: the entry is verified, with `entry_flags`.
    kReturned,  // The result, `result`, is delivered. It has the attention flag.
  };
  static constexpr uint64_t kNoClaim = uint64_t{1} << 32;
  static constexpr uint64_t kClaiming = uint64_t{2} << 32;

  // The assembly code knows the offsets of these five.
  uint64_t entry;
  uint64_t self;
  uint64_t stack_top;
  uint64_t program_stack;
  // Leader: the next call goes to the monitor. Follower: so does the one after the ring's last.
  std::atomic<uint32_t> attention;

  uint32_t secret;
  SyncState sync;
  ShmState shm;
  uint64_t run_page;
  uint64_t turn_page;
  uint64_t process_page;
  Layout layout;
  // Leader: the most unread bytes that the ring may hold.
  uint32_t ring_limit;
  uint16_t index;
  Level policy;
  bool leads;
  bool holds_outputs;
  // The thread's descriptors are those that the process page describes.
  bool uses_hints;

  Handoff handoff;
  uint8_t entry_flags;
  int64_t result;
  // Leader: the ticket that the thread waits with or holds, so that the monitor can pass over the
  // tickets of threads that were killed.
  std::atomic<uint64_t> claim;
  uint32_t calls_in_turn;
  // Leader: one more than the descriptor of its last held send since it last blocked; else 0.
  uint32_t last_held;
  // Leader: clock_gettime in the kernel's vDSO, while the thread may use rdtsc; else 0.
  uint64_t kernel_clock;

  // Leader, in a partial run: the thread is outside gates, so the agent only makes its calls. It
  // counts them, and says while it is in one.
  bool outside_gates;
  std::atomic<bool> in_unchecked_call;
  std::atomic<uint64_t> unchecked_calls;

  // The futex on which the agent waits: for events, or on the leader for room in the ring.
  alignas(64) std::atomic<uint32_t> wakeups;
  std::atomic<uint32_t> sleeping;

  alignas(64) uint8_t stack[32 << 10];
  alignas(64) uint8_t record[kMaxAgentRecord];
  alignas(64) uint8_t arena[kMaxAgentRecord];
  alignas(64) uint8_t incoming[kMaxAgentRecord];
  Ring ring;
};

// The start of the agent's code: the offsets that a monitor needs.
struct AgentHeader {
  uint32_t entry;
  // A `syscall` instruction that always stops in the monitor.
  uint32_t gadget;
  // From `check` to `call` the agent has seen no reason to stop, but has not entered the kernel.
  // A thread that must stop there is moved to `abort`.
  uint32_t check;
  uint32_t call;
  uint32_t abort;
  // The `syscall` instruction for the agent's own futexes.
  uint32_t futex;
  // The only code that touches the program's memory. After a fault it goes on at `copy_end`.
  uint32_t copy_start;
  uint32_t copy_end;
  // The sync agent's entries, and its trap for a follower that cannot do what the leader did.
  uint32_t enter_section;
  uint32_t leave_section;
  uint32_t order_access;
  uint32_t out_of_step;
};

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SHARED_H_
