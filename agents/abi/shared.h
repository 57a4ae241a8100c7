// The memory that agents share with their monitor. A variant can write to all of it, so a monitor
// copies what it reads from here and bounds the copy. Freestanding.

#ifndef MVX_AGENTS_ABI_SHARED_H_
#define MVX_AGENTS_ABI_SHARED_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "agents/abi/offsets.h"
#include "agents/abi/sync/state.h"
#include "kernel/layout.h"
#include "kernel/signals.h"
#include "kernel/syscalls/row.h"
#include "proto/record.h"
#include "proto/ring.h"

namespace mvx {

// A follower that joins a run gets the agent of its source, which may be of another release. Raise
// this when a follower's monitor can no longer work with an earlier agent.
inline constexpr uint64_t kAgentInterfaceVersion = 2;

// The page through which all agents of a run wake their monitor.
struct RunPage {
  enum MonitorState : uint32_t {
    kAwake,
    kNapping,  // The monitor will look at the rings soon, unasked.
    kDozing,   // It will do so soon enough for sync records, but not for others.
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
  // Leader: clients wait for replies, so the monitor wants to hear of this many unread bytes; or 0.
  std::atomic<uint32_t> early_size;
  // Leader: it takes too much memory to undo the writes to files, so the monitor decides on each.
  std::atomic<uint32_t> journal_full;
  // Leader: numbers those writes, in the order in which they begin.
  std::atomic<uint64_t> file_writes;
  // Follower: the monitor wants to hear as soon as an agent has run out of events.
  std::atomic<uint32_t> wants_progress;
  // Leader: the monitor may not look at the ring of a thread whose call runs without the turn. The
  // agent sets its AgentPolicy::ring_bit here when it has published the result.
  static constexpr uint32_t kRingBits = 4096;
  alignas(64) std::atomic<uint64_t> woken_rings[kRingBits / 64];
};

// The *turn* lets one thread at a time run the program's code, among all threads and processes that
// share writable memory. On the leader it is a ticket lock. The tickets are the logical clock that
// followers repeat.
struct TurnPage {
  // Those that wait for the tickets with one remainder. Passing the turn wakes no others.
  struct Lane {
    // The futex on which agents sleep.
    std::atomic<uint32_t> wakeups;
    std::atomic<uint16_t> sleepers;
    // How many threads the monitor waits for.
    std::atomic<uint16_t> monitor_waits;
  };
  static constexpr uint32_t kLanes = 1024;

  Lane& LaneOf(uint32_t ticket) { return lanes[ticket % kLanes]; }

  std::atomic<uint32_t> next;
  std::atomic<uint32_t> serving;
  std::atomic<uint32_t> members;
  Lane lanes[kLanes];
  // The wall of clocks, for the parallel modes. Few of its pages are ever touched.
  SyncClock clocks[kClocks];
};

// What a queue of held outputs leads to, as far as that decides which calls it takes.
enum class SinkKind : uint8_t {
  kTcp,
  kConnection,  // Another socket that carries a stream.
  kDatagrams,   // A socket that keeps the boundaries of messages.
  kStream,      // A pipe or a terminal.
  kFile,
};

// What the leader's agent knows of one descriptor.
struct DescriptorHint {
  enum Flags : uint16_t {
    kKnown = 1 << 0,
    kSocket = 1 << 1,
    kNeverBlocks = 1 << 2,
    // Bytes sent to the descriptor leave the run, so under held outputs they are verified first.
    kOutside = 1 << 3,
    // The monitor holds a queue of its outputs, which the thread in slot `owner` may add to.
    kQueued = 1 << 4,
    // The agent opened the file for reading, and has not looked at it yet.
    kJustOpened = 1 << 5,
    // With kQueued: an agent may close it. It has no twin, and is in no epoll set but `only_epoll`.
    kClosable = 1 << 6,
    // Outputs for the same file may be held through another descriptor.
    kShared = 1 << 7,
    // With kSocket: it carries no stream.
    kDatagrams = 1 << 8,
    // It is /dev/null.
    kDiscards = 1 << 9,
    // --exempt-files covers it. Only the grant can confirm that.
    kExempt = 1 << 10,
  };
  static constexpr uint16_t kNobody = UINT16_MAX;

  std::atomic<uint16_t> flags;
  std::atomic<uint16_t> owner;
  // How many more bytes the queue takes.
  std::atomic<int32_t> credit;
  // Names the queue's entries in ProcessPage::destinations. A new value voids them.
  std::atomic<uint32_t> epoch;
  std::atomic<SinkKind> sink;
  // In the parallel modes: how many agents are between looking at `owner` and publishing a send.
  std::atomic<uint8_t> users;
  // The agent has read from the descriptor since it last held a send, and met no error.
  std::atomic<bool> has_received;
};

// Under held outputs the leader's agent writes to a regular file only if the monitor has granted
// that for the descriptor, and then notes what it replaces.
struct FileGrant {
  enum Place : uint8_t {
    kNowhere,
    kAtOffset,    // Only where the call says.
    kAtPosition,  // Also at the descriptor's position, which no other process can move.
    kAtEnd,       // The descriptor has O_APPEND.
  };

  std::atomic<Place> place;
  // The writes are neither compared nor noted.
  std::atomic<bool> is_exempt;
  std::atomic<uint64_t> device;
  std::atomic<uint64_t> inode;
};

// A held datagram must be one that the kernel would have accepted. The monitor finds out how large
// one may be for each destination, and keeps that here by a hash of it. An entry that is displaced
// costs one stop in the monitor.
class Destinations {
 public:
  // 0 if the destination is not known.
  uint64_t LargestFor(uint32_t epoch, uint64_t hash) const {
    const uint64_t key = KeyOf(epoch, hash);
    const uint64_t entry = entries_[key >> kIndexShift].load(std::memory_order_relaxed);
    return entry >> kSizeBits == (key & kTagMask) ? entry & kMaxSize : 0;
  }
  void Set(uint32_t epoch, uint64_t hash, uint64_t largest) {
    const uint64_t key = KeyOf(epoch, hash);
    entries_[key >> kIndexShift] = key << kSizeBits | (largest < kMaxSize ? largest : kMaxSize);
  }

 private:
  static constexpr int kIndexShift = 52;
  static constexpr int kSizeBits = 20;
  static constexpr uint64_t kMaxSize = (uint64_t{1} << kSizeBits) - 1;
  static constexpr uint64_t kTagMask = ~uint64_t{0} >> kSizeBits;

  static uint64_t KeyOf(uint32_t epoch, uint64_t hash) {
    return (hash ^ epoch) * 0x9e37'79b9'7f4a'7c15;
  }

  std::atomic<uint64_t> entries_[size_t{1} << (64 - kIndexShift)];
};

// What the leader's agents of one address space may do. The program can only read it.
struct alignas(kPageSize) Permits {
  static constexpr size_t kDescriptors = 65536;
  static constexpr size_t kCalls = 512;

  FileGrant grants[kDescriptors];
  // By number, the calls that some thread's own seccomp filter may refuse.
  std::atomic<bool> is_filtered[kCalls];
  // The run's followers take local calls. The rest is for those.
  bool takes_local_calls;
  // The kernel has last put plain memory among kLeaderData.
  bool may_map;
  // What the kernel would say of each signal in `known_actions`.
  uint64_t known_actions;
  SignalAction actions[kSignalCount];

  void ForgetActions() { known_actions = 0; }
};

// Plain memory that the leader's agents have mapped, and that no call of the monitor's has touched.
// They may unmap it and the like, since the monitor knows nothing of it. Old ranges are forgotten.
class PlainMemory {
 public:
  void Add(Range range) {
    Range* place = ranges_;
    while (place != ranges_ + kCapacity && place->size() != 0) ++place;
    *(place != ranges_ + kCapacity ? place : &ranges_[next_++ % kCapacity]) = range;
  }
  bool Contains(Range part) const {
    for (const Range& range : ranges_) {
      if (range.start <= part.start && part.end <= range.end) return part.start < part.end;
    }
    return false;
  }
  // Of a range that this splits, the upper part is forgotten too.
  void Remove(Range part) {
    for (Range& range : ranges_) {
      if (!range.Overlaps(part)) continue;
      range = range.start < part.start ? Range{range.start, part.start}
              : part.end < range.end   ? Range{part.end, range.end}
                                       : Range();
    }
  }

 private:
  static constexpr size_t kCapacity = 128;

  Range ranges_[kCapacity];
  uint32_t next_;
};

// What the agents of one address space know about its descriptors and its memory.
struct ProcessPage {
  static constexpr size_t kDescriptors = Permits::kDescriptors;

  Permits permits;
  // Follower: some epoll cookie is not the translation of the leader's, so the monitor maps them.
  std::atomic<uint32_t> cookies_differ;
  // Leader: no hint at or above this has ever been set.
  std::atomic<uint32_t> hints_used;
  // Leader: see DescriptorHint::kClosable. Negative if there is no epoll set.
  std::atomic<int32_t> only_epoll;
  DescriptorHint hints[kDescriptors];
  PlainMemory plain_memory;
  // Leader: where datagrams may be held for.
  Destinations destinations;
  // Leader: tells apart the connections that one number has stood for.
  std::atomic<uint16_t> closes[kDescriptors];

  void CountClose(uint32_t fd) {
    if (fd < kDescriptors) closes[fd].store(MarkOf(fd) + 1, std::memory_order_relaxed);
  }
  // See kFromPeer.
  uint16_t MarkOf(uint32_t fd) const {
    return kFromPeer | (fd < kDescriptors ? closes[fd].load(std::memory_order_relaxed) : 0);
  }
  void SetHint(uint32_t fd, uint16_t flags) {
    if (fd >= kDescriptors) return;
    hints[fd].flags.store(flags, std::memory_order_relaxed);
    if (fd >= hints_used.load(std::memory_order_relaxed)) hints_used.store(fd + 1);
  }
};

static_assert(offsetof(ProcessPage, permits) == 0);

// The largest record that an agent handles. Larger calls go to the monitor.
inline constexpr size_t kMaxAgentRecord = size_t{136} << 10;

// What the agent's assembly code needs to get onto its own stack and back.
struct AgentFrame {
  // Where trampolines of `syscall` sites jump to.
  uint64_t entry;
  // The address of the slot itself, which is the GS base.
  uint64_t self;
  uint64_t stack_top;
  // The program's stack pointer, while the thread is in the agent.
  uint64_t program_stack;
};

// What entry.S saves at the top of the agent's stack, for a call.
struct CallFrame {
  uint64_t rax, rdi, rsi, rdx, r10, r8, r9, result, rip, eflags;
  // The agent's code keeps these itself. They are here for a core.
  uint64_t r15, r14, r13, r12, rbp, rbx;
};

// Where the thread finds things. The monitor sets this when the thread enters an address space.
struct AgentSetup {
  uint64_t run_page;
  uint64_t turn_page;
  uint64_t process_page;
  Layout layout;
  // The slot's number in its address space.
  uint16_t index;
};

// The inherited regular files that may get a queue. The agent leaves it to the monitor to look at
// them, since their contents may be incomplete.
struct QueuedFiles {
  bool Contains(uint64_t inode) const {
    for (const uint64_t known : inodes) {
      if (known == inode && known != 0) return true;
    }
    return false;
  }

  uint64_t inodes[4];
};

// What the leader's agent may do in this run. The monitor puts it in the agent's code, which the
// program cannot write, so that no stray store turns a check off.
struct SealedPolicy {
  // Its place there. agent.ld has the same number.
  static constexpr size_t kOffset = 96;

  // Whether a write to an external segment waits for the followers.
  bool holds_shared_writes() const { return holds_outputs || level < Level::kNonsocketRw; }

  // The address of ProcessPage::permits.
  uint64_t permits = 0;
  // The seccomp filter lets a call pass only if it carries this.
  uint32_t secret = 0;
  bool leads = false;
  Level level = Level::kLockstep;
  bool holds_outputs = false;
  bool is_partial = false;
  bool exempts_files = false;
};

// What the leader's monitor allows one thread's agent to do at present.
struct AgentPolicy {
  // The address of clock_gettime in the kernel's vDSO, while the thread may use rdtsc; else 0.
  uint64_t kernel_clock;
  // The most unread bytes that the ring may hold.
  uint32_t ring_limit;
  // The thread's descriptors are those that the process page describes.
  bool uses_hints;
  // In a partial run, the thread is outside all gates: the agent makes calls but records none.
  bool outside_gates;
  // The monitor keeps no signal that a new mask could let in.
  bool may_change_mask;
  // See RunPage::woken_rings.
  uint16_t ring_bit;
  QueuedFiles queued_files;
};

// How far the agent got with a call that it leaves to the monitor.
struct Handoff {
  enum Stage : uint8_t {
    kUntouched,
    kEntered,   // Follower: the entry is verified, and had `entry_flags`.
    kReturned,  // The call has returned `result`, and its record has the attention flag.
  };

  Stage stage;
  uint8_t entry_flags;
  int64_t result;
};

// Leader: the thread's place in the queue for the turn.
struct TurnClaim {
  static constexpr uint64_t kNone = uint64_t{1} << 32;
  static constexpr uint64_t kClaiming = uint64_t{2} << 32;

  // The ticket that the thread waits with or holds, or one of the values above. It lets the monitor
  // pass over the tickets of threads that were killed.
  std::atomic<uint64_t> claim;
  // The calls that count against the current turn. See kCallsPerTurn.
  uint32_t calls;
};

// Leader: the thread's part in held outputs.
struct OutputState {
  // One more than the descriptor of the thread's last held send since it last blocked; else 0.
  uint32_t last_held;
};

// Leader: the calls that the agent makes outside the gates of a partial run.
struct UncheckedCalls {
  std::atomic<bool> in_call;
  std::atomic<uint64_t> calls;
};

// The futex on which the agent waits: for events, or on the leader for room in the ring.
struct alignas(64) AgentSleep {
  std::atomic<uint32_t> wakeups;
  std::atomic<uint32_t> sleeping;
};

// The shared-memory agent's part of a Slot.
// The alignment keeps its offset fixed while the parts before it grow.
struct alignas(512) ShmState {
  // An instruction runs on this copy of its operand.
  uint8_t copy[64];
  // The agent's entries.
  uint64_t access;
  uint64_t bulk;
  // The program's registers, the operand's address and where to resume, while the agent runs.
  uint64_t rcx;
  uint64_t address;
  uint64_t rax;
  uint64_t resume;

  // Leader: the futex that says that the followers have verified the announced write.
  std::atomic<uint32_t> released;
  bool pointers;
};

// One thread's memory, behind its GS base. offsets.h fixes the places of the first four members.
struct Slot {
  AgentFrame frame;
  // The monitor wants the thread to stop. On the leader the next call goes to the monitor; on a
  // follower, the call after the last one in the ring.
  std::atomic<uint32_t> attention;
  SyncState sync;
  ShmState shm;

  AgentSetup setup;
  AgentPolicy policy;
  Handoff handoff;
  TurnClaim turn;
  OutputState outputs;
  UncheckedCalls unchecked;
  // The thread's signal mask, which the monitor and the agent both keep up to date.
  uint64_t signal_mask;
  AgentSleep sleep;

  // The agent's own stack and buffers.
  alignas(64) uint8_t stack[32 << 10];
  alignas(64) uint8_t record[kMaxAgentRecord];
  alignas(64) uint8_t arena[kMaxAgentRecord];
  alignas(64) uint8_t incoming[kMaxAgentRecord];
  Ring ring;
};

static_assert(offsetof(Slot, frame.entry) == MVX_SLOT_ENTRY &&
              offsetof(Slot, frame.self) == MVX_SLOT_SELF &&
              offsetof(Slot, frame.stack_top) == MVX_SLOT_STACK_TOP &&
              offsetof(Slot, frame.program_stack) == MVX_SLOT_PROGRAM_STACK &&
              offsetof(Slot, attention) == MVX_SLOT_ATTENTION);
static_assert(offsetof(Slot, sync.cell) == MVX_SYNC_CELL &&
              offsetof(Slot, sync.enter) == MVX_SYNC_ENTER &&
              offsetof(Slot, sync.leave) == MVX_SYNC_LEAVE &&
              offsetof(Slot, sync.access) == MVX_SYNC_ACCESS &&
              offsetof(Slot, sync.wrapper) == MVX_SYNC_WRAPPER &&
              offsetof(Slot, sync.spare) == MVX_SYNC_SPARE &&
              offsetof(Slot, sync.routine) == MVX_SYNC_ROUTINE &&
              offsetof(Slot, sync.wanted) == MVX_SYNC_WANTED &&
              offsetof(Slot, sync.held.of[kObjectTier]) == MVX_SYNC_HELD_OBJECT &&
              offsetof(Slot, sync.times[kObjectTier]) == MVX_SYNC_OBJECT_TIME &&
              offsetof(Slot, sync.holder) == MVX_SYNC_HOLDER &&
              offsetof(Slot, sync.address_mask) == MVX_SYNC_ADDRESS_MASK &&
              offsetof(Slot, sync.short_cut_end) == MVX_SYNC_SHORT_CUT_END &&
              offsetof(Slot, sync.wall) == MVX_SYNC_WALL &&
              offsetof(Slot, sync.ring) == MVX_SYNC_RING);
static_assert(offsetof(Slot, shm.copy) == MVX_SHM_COPY &&
              offsetof(Slot, shm.access) == MVX_SHM_ACCESS &&
              offsetof(Slot, shm.bulk) == MVX_SHM_BULK && offsetof(Slot, shm.rcx) == MVX_SHM_RCX &&
              offsetof(Slot, shm.address) == MVX_SHM_ADDRESS &&
              offsetof(Slot, shm.rax) == MVX_SHM_RAX &&
              offsetof(Slot, shm.resume) == MVX_SHM_RESUME);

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

static_assert(sizeof(AgentHeader) <= SealedPolicy::kOffset);

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_SHARED_H_
