// The binary form of a call's two events: its entry, then its result. Freestanding.

#ifndef MVX_PROTO_RECORD_H_
#define MVX_PROTO_RECORD_H_

#include <cstddef>
#include <cstdint>

namespace mvx {

// Begins every record. An entry goes on with its arguments and blobs, and a result with the
// return value, the ticket if the entry yielded, and the outputs.
struct RecordHeader {
  enum Flags : uint8_t {
    kResult = 1 << 0,
    // Entry: the thread gives up its turn for this call.
    kYields = 1 << 1,
    // Entry: the monitor makes the call later, in its place in a queue. Its data travels whole.
    kHeld = 1 << 2,
    // Entry: long data travels as SHA-256, not as XXH3.
    kStrongDigest = 1 << 3,
    // Result: the monitor has something to do before the thread goes on, such as a signal.
    // Entry: a signal comes first, so the call does not run and will be made again.
    kAttention = 1 << 4,
    // Not an event: the data of the held sendfile that follows. It stays on the leader.
    kFileData = 1 << 5,
    // The same for what the write before it is about to replace. See agents/abi/undo.h.
    kUndoNote = kFileData | kHeld,
    // Not part of a call: a synchronising operation, or an access to external shared memory.
    kSync = 1 << 6,
    kShm = 1 << 7,
  };

  uint32_t size = 0;  // Of the whole record.
  uint16_t number = 0;
  uint8_t flags = 0;
  uint8_t arg_count = 0;
};
static_assert(sizeof(RecordHeader) == 8);

// In the `number` of a result: the call has received from a socket that leads outside, or accepted
// one. The other bits count how often that descriptor had been closed before. Followers ignore it.
inline constexpr uint16_t kFromPeer = 1 << 15;

// As the `number` of a result: an exempt write has taken all its bytes, however many each variant
// has asked for.
inline constexpr uint16_t kWroteAll = 1 << 14;

// The flags that an agent may put on an entry.
inline constexpr uint8_t kAgentEntryFlags = RecordHeader::kYields | RecordHeader::kHeld;

// Stands for a call number that does not fit, which is then the only argument.
inline constexpr uint16_t kOddNumber = 0xffff;

// Stands for rdtsc. See agents/abi/local.h.
inline constexpr uint16_t kCounterNumber = 0xfffe;
// Stands for a call that reads a clock, and its result. See kernel/marshal/clock_record.h.
inline constexpr uint16_t kClockNumber = 0xfffd;

// The size of those two.
inline constexpr uint32_t kShortRecord = 24;

// Begins the description of one piece of memory that a call names.
struct BlobHeader {
  enum Encoding : uint8_t { kNoData, kWhole, kFastDigest, kStrongDigest };

  static constexpr size_t kPrefixSize = 64;
  static constexpr size_t kFastDigestSize = 16;
  static constexpr size_t kStrongDigestSize = 32;

  uint64_t address = 0;
  uint32_t size = 0;
  uint8_t arg = 0;
  uint8_t form = 0;
  Encoding encoding = kNoData;
  // The memory ended after `size` bytes, sooner than the call says.
  uint8_t cut_short = 0;

  // The number of bytes that follow: the data, or its prefix and then its digest.
  constexpr size_t stored_size() const {
    if (encoding == kNoData) return 0;
    if (encoding == kWhole) return size;
    return kPrefixSize + (encoding == kFastDigest ? kFastDigestSize : kStrongDigestSize);
  }
};
static_assert(sizeof(BlobHeader) == 16);

// Reads a value that may be unaligned.
template <typename T>
T Load(const void* from) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}

template <typename T>
void Store(void* to, const T& value) {
  __builtin_memcpy(to, &value, sizeof value);
}

}  // namespace mvx

#endif  // MVX_PROTO_RECORD_H_
