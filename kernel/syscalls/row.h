// The vocabulary of the system call table. Agents run this code too, so it is freestanding and
// holds no pointers: the table needs no relocation.

#ifndef MVX_KERNEL_SYSCALLS_ROW_H_
#define MVX_KERNEL_SYSCALLS_ROW_H_

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace mvx {

// A policy relaxes the calls of its own level and of the levels before it.
enum class Level : uint8_t {
  kLockstep,
  kBase,
  kNonsocketRo,
  kNonsocketRw,
  kSocketRo,
  kSocketRw,
  kNever,  // No policy relaxes the call.
};

// One member of a struct that the kernel interprets.
struct Field {
  enum Kind : uint8_t {
    kNone,
    kBytes,    // Compared as it is.
    kText,     // Compared up to its NUL, as the name in an ifreq.
    kAddress,  // Compared through the layout, and translated when it comes back.
    kSigval,   // An int or an address: its low half is compared, and it comes back translated.
    kCookie,   // The kernel only hands it back, so each variant gets its own: epoll_event.data.
  };
  Kind kind = kNone;
  uint8_t size = 0;
  uint16_t offset = 0;
};

constexpr Field Member(size_t offset, size_t size) {
  return {Field::kBytes, static_cast<uint8_t>(size), static_cast<uint16_t>(offset)};
}
constexpr Field TextMember(size_t offset, size_t size) {
  return {Field::kText, static_cast<uint8_t>(size), static_cast<uint16_t>(offset)};
}
constexpr Field AddressMember(size_t offset) {
  return {Field::kAddress, 8, static_cast<uint16_t>(offset)};
}
constexpr Field SigvalMember(size_t offset) {
  return {Field::kSigval, 8, static_cast<uint16_t>(offset)};
}
constexpr Field CookieMember(size_t offset) {
  return {Field::kCookie, 8, static_cast<uint16_t>(offset)};
}

inline constexpr size_t kMaxFields = 5;
inline constexpr size_t kMaxStructSize = 512;

// The layout of one element of a buffer. With no fields every byte is compared. With fields, listed
// by rising offset, only they are: padding holds residue that differs between variants. Results
// are always copied whole.
struct Shape {
  uint16_t size = 1;
  Field fields[kMaxFields];

  constexpr bool plain() const { return fields[0].kind == Field::kNone; }
};

constexpr Shape Bytes(size_t size = 1) { return {static_cast<uint16_t>(size), {}}; }
template <typename... Fields>
constexpr Shape Struct(size_t size, Fields... fields) {
  return {static_cast<uint16_t>(size), {fields...}};
}

enum Direction : uint8_t { kIn = 1, kOut = 2, kInOut = kIn | kOut };

inline constexpr int8_t kNoArg = -1;

// Lets the words that describe a row or an argument be chained.
template <typename Self>
struct Chained {
  template <typename Member, typename Value>
  constexpr Self& Set(Member& member, Value value) {
    member = static_cast<Member>(value);
    return static_cast<Self&>(*this);
  }
};

// One argument. Any pointer may be null or bad: the kernel then decides what happens.
struct Arg : Chained<Arg> {
  enum Kind : uint8_t {
    kNone,
    kUnused,   // The kernel ignores it, so it may hold residue.
    kInt,      // The kernel reads its low 32 bits.
    kFlags,    // The same, shown in hexadecimal.
    kFd,       // The same, naming a descriptor.
    kLong,     // The kernel reads all 64 bits.
    kAddress,  // Compared through the layout, and not followed.
    // The rest point to memory.
    kString,
    kStringArray,
    kBuffer,
    kSocketAddress,
    kIovec,
    kMessage,
    kMessageArray,
    kFdSet,
    kIndirect,
  };
  // When the kernel writes to an output.
  // A monitor sets the last two, for a call that it knows more about than the row does.
  enum Written : uint8_t {
    kOnSuccess,
    kOnPositive,
    kOnInterrupt,
    kAlways,
    kEvenIfRepeated,
    kNever
  };

  Kind kind = kNone;
  uint8_t direction = 0;
  int8_t count_arg = kNoArg;
  bool count_is_indirect = false;
  bool count_is_signed = false;
  bool count_is_of_pages = false;
  bool up_to_result = false;
  Written written = kOnSuccess;
  uint8_t header = 0;
  uint8_t pointer_offset = 0;
  Field count_field;
  uint32_t max_count = 0;
  Shape shape;

  constexpr bool points_to_memory() const { return kind >= kString; }
  constexpr bool is_32_bits() const { return kind == kInt || kind == kFlags || kind == kFd; }

  // An array, with the number of elements in argument `arg`.
  constexpr Arg& Count(int arg) { return Set(count_arg, arg); }
  // An output whose capacity is the socklen_t that argument `arg` points to, and where the kernel
  // then leaves the length. That argument is declared as Length().
  constexpr Arg& CountAt(int arg) {
    count_is_indirect = true;
    return Count(arg);
  }
  // The kernel touches at most this many elements, whatever the count says.
  constexpr Arg& AtMost(uint32_t count) { return Set(max_count, count); }
  // The kernel rejects a negative count without a look at the elements. Beware of calls that clamp
  // it instead, as sendto does: their data would leave unchecked.
  constexpr Arg& UnlessNegative() { return Set(count_is_signed, true); }
  // The count is a length of memory, and there is one element for each page of it.
  constexpr Arg& PerPage() { return Set(count_is_of_pages, true); }
  // The call's result is the number of elements written.
  constexpr Arg& UpToResult() { return Set(up_to_result, true); }
  // The elements follow `bytes` that the count leaves out, as the type of a System V message.
  constexpr Arg& AfterHeader(uint8_t bytes) { return Set(header, bytes); }
  constexpr Arg& When(Written when) { return Set(written, when); }
};

constexpr Arg MakeArg(Arg::Kind kind, uint8_t direction = 0, Shape shape = {}) {
  Arg arg;
  arg.kind = kind;
  arg.direction = direction;
  arg.shape = shape;
  return arg;
}

constexpr Arg Unused() { return MakeArg(Arg::kUnused); }
constexpr Arg Int() { return MakeArg(Arg::kInt); }
constexpr Arg Flags() { return MakeArg(Arg::kFlags); }
constexpr Arg Fd() { return MakeArg(Arg::kFd); }
constexpr Arg Long() { return MakeArg(Arg::kLong); }
constexpr Arg Address() { return MakeArg(Arg::kAddress); }
// A path or other string of at most PATH_MAX bytes.
constexpr Arg String() { return MakeArg(Arg::kString, kIn); }
constexpr Arg StringArray() { return MakeArg(Arg::kStringArray, kIn); }
constexpr Arg In(Shape shape = {}) { return MakeArg(Arg::kBuffer, kIn, shape); }
constexpr Arg Out(Shape shape = {}) { return MakeArg(Arg::kBuffer, kOut, shape); }
constexpr Arg InOut(Shape shape = {}) { return MakeArg(Arg::kBuffer, kInOut, shape); }
// The socklen_t of an output declared with CountAt.
constexpr Arg Length() { return InOut(Bytes(4)); }
// An input sockaddr, compared as its family demands.
constexpr Arg SocketAddress(int length_arg) {
  return MakeArg(Arg::kSocketAddress, kIn).Count(length_arg);
}
// `direction` is that of the data: kIn for writev, kOut for readv.
constexpr Arg Iovec(Direction direction, int count_arg) {
  return MakeArg(Arg::kIovec, direction).Count(count_arg);
}
constexpr Arg MessageHeader(Direction direction) { return MakeArg(Arg::kMessage, direction); }
constexpr Arg MessageArray(Direction direction, int count_arg) {
  return MakeArg(Arg::kMessageArray, direction).Count(count_arg);
}
// A bitmap of select, with its number of bits in argument 0.
constexpr Arg FdSet() { return MakeArg(Arg::kFdSet, kInOut).Count(0); }
// A 16-byte struct of a pointer and a count of `element`s, as sock_fprog. If `direction` is kOut
// the kernel leaves the number written in the count, which then has 4 bytes, as in ifconf.
constexpr Arg Indirect(Direction direction, uint8_t pointer_offset, Field count, Shape element) {
  Arg arg = MakeArg(Arg::kIndirect, direction, element);
  arg.pointer_offset = pointer_offset;
  arg.count_field = count;
  return arg;
}

// Who runs a call. All but the first three have code of their own in the monitors.
enum class Handling : uint8_t {
  kLeader,   // The leader runs it, and followers are given its results.
  kRefused,  // It fails in every variant.
  kEvery,    // Every variant runs it on its own memory, and the results must agree.
  kMap,
  kRemap,
  kChangeMapping,
  kBreak,
  kClone,
  kExec,
  kExitThread,
  kExitProcess,
  kSignalAction,
  kSignalMask,
  kSignalReturn,
  kTidAddress,
  kRobustList,
  kResourceLimit,
  kAuxiliaryVector,
  kOwnMemory,
  // The leader's monitor answers these.
  kEmulated,
  kOwnFilter,
  kPriorityLock,
};

// What a call does that a monitor or an agent has to keep track of.
enum class Effect : uint8_t {
  kNone,
  // On the table of descriptors.
  kOpens,            // It returns a descriptor for a path.
  kAccepts,          // It returns a connection to the listening socket in `fd_arg`.
  kMakesEpoll,       // It returns an epoll set.
  kMakesPipe,        // It stores the two ends of a pipe at argument 0.
  kMakesSocketPair,  // It stores two connected sockets at argument 3.
  kDuplicates,       // It returns a duplicate of argument 0.
  kReplaces,         // The same, in place of the descriptor in `fd_arg`, which it closes.
  kCloses,           // It closes the descriptor in `fd_arg`.
  kClosesMany,       // It may close any descriptor.
  kTakesForeign,     // It returns a duplicate of another process's descriptor.
  kUnsharesTable,    // It may give the thread a table of its own.
  // On the file that `fd_arg` names.
  kBinds,
  kListens,
  kConnects,
  kSetsMode,      // It may change how I/O behaves: O_NONBLOCK, SO_LINGER.
  kSetsEncoding,  // It changes how later bytes are sent, so held ones must leave first.
  kCorks,         // It says whether TCP gathers bytes, with the int that argument 3 points to.
  kShutsDown,
  kCountsUnsent,     // It stores the number of bytes that the peer has yet to get, as an int.
  kTakesError,       // It stores the socket's pending error, as an int.
  kUnlocksTerminal,  // It readies a new pseudo-terminal, whose other end the run then holds.
  kNotifies,         // It asks for the notification that the sigevent in argument 1 describes.
  kSplicesMemory,    // It moves bytes between memory and a pipe, in the pipe's direction.
  // On any file.
  kStats,    // Its only output is a struct stat or statx.
  kUnlinks,  // It removes the name in its one string.
  // On the thread.
  kSetsThreadPointer,
  kSetsSignalStack,
  kRegistersRseq,
  kLendsMemory,  // Its child runs in the caller's memory, though no argument asks for that.
  kLocksAll,     // It locks all memory of the process.
  kResumes,      // The kernel makes it, to go on with an interrupted call.
};

// Properties of a call, of which a row can have several.
enum Trait : uint8_t {
  // On a descriptor that blocks, it transfers all that it is asked to. A call that receives does so
  // only under MSG_WAITALL.
  kTransfersAll = 1 << 0,
  // Programs write regular files with it, so the agent takes it even under held outputs.
  kWritesFiles = 1 << 1,
  // It waits under a signal mask of its own.
  kReplacesMask = 1 << 2,
  // mvx refuses it, or some of its commands, only because it cannot replicate them, and not to
  // protect itself. Outside the gates of a partial run, it runs as it is.
  kHarmlessAlone = 1 << 3,
  // It may change who a later send comes from, or what that may reach: ids, limits, folders.
  kChangesSender = 1 << 4,
  // With an offset of -1 it uses the file's own position.
  kOffsetIsOptional = 1 << 5,
};

// The kinds of file on which a call observes or affects what has been sent. There it must not
// overtake held outputs.
enum Meets : uint8_t {
  kMeetsFiles = 1 << 0,  // All but sockets.
  kMeetsConnections = 1 << 1,
  kMeetsDatagrams = 1 << 2,
  kMeetsSockets = kMeetsConnections | kMeetsDatagrams,
  kMeetsAll = kMeetsFiles | kMeetsSockets,
};

// Where a monitor that holds a send finds its bytes. A send of kind kOther is never held.
enum class Payload : uint8_t { kOther, kMemory, kFile, kPipe };

// What a call does with the memory that its addresses name. kernel/memory_calls.h decodes the rest.
enum class MemoryUse : uint8_t {
  kNone,
  // These may change the mappings or what they hold.
  kMap,
  kUnmap,
  kRemap,
  kProtect,
  kAdvise,
  kBreak,
  kAttach,
  kDetach,
  // These leave the mappings as they are.
  kAboutPages,  // It locks, places or writes back the pages in its first two arguments.
  kListsPages,  // It writes one byte about each of those pages to its third.
  kFutex,
};

// What the kernel bounds a call's array by, which only the leader's monitor can find out.
enum class Bound : uint8_t {
  kNone,
  kOpenFiles,        // It refuses more elements than RLIMIT_NOFILE.
  kDescriptorTable,  // It ignores the bits beyond the size of that table.
  kSemaphoreSet,     // There is one element for each semaphore.
};

// Holds when (argument & mask) == value, on the argument's low 32 bits.
struct Condition {
  int8_t arg = kNoArg;
  uint32_t mask = 0;
  uint32_t value = 0;
};

inline constexpr size_t kMaxArgs = 6;

template <size_t kSize>
constexpr void CopyText(char (&to)[kSize], const char* from) {
  // Text that is too long runs off the array, which is an error at compile time.
  for (size_t i = 0; (to[i] = from[i]) != 0;) ++i;
}

// One row: a system call, or one of its commands. The first row whose conditions hold applies.
struct Syscall : Chained<Syscall> {
  enum Blocking : uint8_t { kNeverBlocks, kMayBlock, kBlocksOnFd };
  enum TimeoutUnit : uint8_t { kMilliseconds, kTimespec };

  constexpr Syscall() = default;
  constexpr Syscall(int call_number, const char* call_name)
      : number(static_cast<uint16_t>(call_number)) {
    CopyText(name, call_name);
  }

  // Narrows the row to one command, which `label` names. A row takes two conditions at most.
  constexpr Syscall& When(int arg, uint32_t value, const char* label) {
    return WhenMasked(arg, ~uint32_t{0}, value, label);
  }
  constexpr Syscall& WhenMasked(int arg, uint32_t mask, uint32_t value, const char* label) {
    conditions[conditions[0].arg == kNoArg ? 0 : 1] = {static_cast<int8_t>(arg), mask, value};
    CopyText(command, label);
    return *this;
  }
  template <typename... List>
  constexpr Syscall& Args(List... list) {
    arg_count = 0;
    ((args[arg_count++] = list), ...);
    return *this;
  }
  // The call may run before followers agree, under `from` and the looser policies.
  constexpr Syscall& RelaxedFrom(Level from) { return RelaxedFrom(from, from); }
  // The same, with another level where the descriptor in `fd_arg` is a socket.
  constexpr Syscall& RelaxedFrom(Level from, Level on_sockets) {
    return Set(level, from).Set(socket_level, on_sockets);
  }
  // Names the descriptor that the call acts on, where that is not argument 0.
  constexpr Syscall& On(int arg) { return Set(fd_arg, arg); }
  // It may wait for another thread or for the outside, so its thread gives up the turn.
  constexpr Syscall& MayBlock() { return Set(blocking, kMayBlock); }
  // The same, unless the descriptor in `fd_arg` is a regular file or non-blocking.
  constexpr Syscall& BlocksOnFd() { return Set(blocking, kBlocksOnFd); }
  // A relative timeout that the kernel does not resume: the call fails with EINTR even when no
  // handler ran, so the monitor restarts it with the time left.
  constexpr Syscall& Timeout(int arg, TimeoutUnit unit) {
    return Set(timeout_arg, arg).Set(timeout_unit, unit);
  }
  // It passes data to the descriptor in `fd_arg`, so --outputs applies.
  constexpr Syscall& Sends(Payload from = Payload::kOther) {
    return Set(sends, true).Set(payload, from);
  }
  // The data comes from the descriptor in argument `arg`, which may be a pipe.
  constexpr Syscall& From(int arg) { return Set(source_arg, arg); }
  // Argument `arg` is the position in the file, unless it is negative.
  constexpr Syscall& At(int arg) { return Set(offset_arg, arg); }
  // Argument `arg` has the MSG_ or SOCK_ flags.
  constexpr Syscall& SocketFlags(int arg) { return Set(flags_arg, arg); }
  // It reads data from the descriptor in `fd_arg` into memory.
  constexpr Syscall& Receives() { return Set(receives, true); }
  constexpr Syscall& Meeting(Meets kinds) { return Set(meets, kinds); }
  constexpr Syscall& Does(Effect what) { return Set(effect, what); }
  constexpr Syscall& With(Trait trait) {
    traits |= trait;
    return *this;
  }
  // What the kernel answers to a command of this call that it does not know, if not EINVAL.
  constexpr Syscall& UnknownCommandsFail(int with_error) { return Set(unknown_error, with_error); }
  constexpr Syscall& OnMemory(MemoryUse use) { return Set(memory, use); }
  constexpr Syscall& HandledAs(Handling how) { return Set(handling, how); }
  constexpr Syscall& BoundedBy(Bound what) { return Set(bound, what); }
  // The first release treats the call otherwise: see former_rows.h. No agent takes such a call.
  constexpr Syscall& Revised() { return MonitorOnly().Set(is_revised, true); }
  // It changes only the process itself, so that every variant's agent can repeat it.
  constexpr Syscall& Local() { return RelaxedFrom(Level::kNonsocketRo).Set(is_local, true); }
  // It changes only what the process does in later calls, each of which has its own rule.
  constexpr Syscall& OnlyPrepares() { return RelaxedFrom(Level::kNonsocketRw).MonitorOnly(); }
  // Keeps the call from the agent even where it is relaxed, as the monitor has to see it.
  constexpr Syscall& MonitorOnly() { return Set(monitor_only, true); }
  // The call fails with `with_error` in every variant, and the operator is told once.
  constexpr Syscall& Refused(int with_error, const char* reason) {
    error = static_cast<uint8_t>(with_error);
    return HandledAs(Handling::kRefused).RelaxedFrom(Level::kBase).Note(reason);
  }
  // The same without a word, for calls that programs probe for and do without.
  constexpr Syscall& RefusedSilently(int with_error, const char* reason) {
    silent = true;
    return Refused(with_error, reason);
  }
  // A caveat for the manual.
  constexpr Syscall& Note(const char* text) {
    CopyText(note, text);
    return *this;
  }

  constexpr bool supported() const { return handling != Handling::kRefused; }
  constexpr bool has(Trait trait) const { return traits & trait; }
  constexpr bool MeetsOutputOn(bool socket, bool datagrams) const {
    return meets & (!socket ? kMeetsFiles : datagrams ? kMeetsDatagrams : kMeetsConnections);
  }
  // Whether the call may change how I/O on the descriptor in `fd_arg` behaves.
  constexpr bool changes_mode() const {
    return effect == Effect::kSetsMode || effect == Effect::kSetsEncoding ||
           effect == Effect::kShutsDown;
  }

  uint16_t number = 0;
  uint8_t arg_count = 0;
  Level level = Level::kNever;
  Level socket_level = Level::kNever;
  Handling handling = Handling::kLeader;
  MemoryUse memory = MemoryUse::kNone;
  Effect effect = Effect::kNone;
  Blocking blocking = kNeverBlocks;
  Payload payload = Payload::kOther;
  Bound bound = Bound::kNone;
  uint8_t traits = 0;
  uint8_t meets = 0;
  int8_t fd_arg = 0;
  int8_t source_arg = kNoArg;
  int8_t offset_arg = kNoArg;
  int8_t flags_arg = kNoArg;
  int8_t timeout_arg = kNoArg;
  TimeoutUnit timeout_unit = kMilliseconds;
  bool sends = false;
  bool receives = false;
  bool monitor_only = false;
  bool is_revised = false;
  bool is_local = false;
  bool silent = false;
  uint8_t error = 0;
  uint8_t unknown_error = EINVAL;
  Condition conditions[2];
  Arg args[kMaxArgs];
  char name[24] = {};
  char command[32] = {};
  char note[112] = {};
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_ROW_H_
