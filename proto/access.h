// The binary form of one access to external shared memory. Freestanding.
//
// After its header a record has what the variant gives, which is compared, and then what it takes
// from the segment, which is replicated. Agents and monitors write the same records, so variants
// may take different paths for one access.

#ifndef MVX_PROTO_ACCESS_H_
#define MVX_PROTO_ACCESS_H_

#include <cstddef>
#include <cstdint>

#include "proto/record.h"

namespace mvx {

enum class AccessKind : uint8_t {
  kRead,
  kWrite,
  kFill,  // With a pattern of 8 bytes.
  kFind,  // Counts the bytes before the first that equals the given one.
  // The rest change a value and take the old one. They are checked by their operands, not by their
  // result, so that no outsider can get in between the check and the change.
  kAdd,
  kAnd,
  kOr,
  kXor,
  kNegate,
  kExchange,
  kCompareExchange,  // The variant gives the new value and then the expected one.
};

// What made the access.
enum class AccessOrigin : uint8_t {
  kInstruction,
  kAtomic,
  kCall,  // An argument of a system call lies in the segment.
  kMemmove,
  kMemset,
  kMemchr,
  kMemcmp,
  kStrcmp,
  kStrlen,
};

// A longer access is made in parts.
inline constexpr uint32_t kMaxAccess = uint32_t{64} << 10;

constexpr bool Modifies(AccessKind kind) { return kind >= AccessKind::kAdd; }
constexpr bool Writes(AccessKind kind) {
  return kind != AccessKind::kRead && kind != AccessKind::kFind;
}

constexpr size_t GivenSize(AccessKind kind, size_t size) {
  if (kind == AccessKind::kRead || kind == AccessKind::kNegate) return 0;
  if (kind == AccessKind::kFind) return 1;
  if (kind == AccessKind::kFill) return 8;
  return kind == AccessKind::kCompareExchange ? 2 * size : size;
}

// An access's header begins as a RecordHeader does.
struct AccessHeader {
  enum Marks : uint8_t {
    // A write that waits for the followers. The same access follows again, with its outcome.
    kAnnounced = 1 << 0,
    // The given bytes are a prefix and their XXH3.
    kDigested = 1 << 1,
    // The segment's file ends after `done` bytes.
    kFaulted = 1 << 2,
    // A further part of the access before.
    kContinued = 1 << 3,
  };

  uint32_t record_size = 0;
  AccessKind kind = AccessKind::kRead;
  AccessOrigin origin = AccessOrigin::kInstruction;
  uint8_t flags = RecordHeader::kShm;
  uint8_t marks = 0;
  uint64_t address = 0;
  uint32_t size = 0;
  uint32_t done = 0;

  constexpr size_t given_size() const {
    return marks & kDigested ? BlobHeader::kPrefixSize + BlobHeader::kFastDigestSize
                             : GivenSize(kind, size);
  }
  constexpr size_t taken_size() const {
    return kind == AccessKind::kRead || Modifies(kind) ? done : 0;
  }
};
static_assert(sizeof(AccessHeader) == 24 &&
              offsetof(AccessHeader, flags) == offsetof(RecordHeader, flags));

// Whether the `size` bytes at `record` are one access, and as long as its header says.
inline bool IsAccessRecord(const void* record, size_t size) {
  if (size < sizeof(AccessHeader)) return false;
  const auto header = Load<AccessHeader>(record);
  return header.flags == RecordHeader::kShm && header.kind <= AccessKind::kCompareExchange &&
         header.origin <= AccessOrigin::kStrlen && header.done <= header.size &&
         size == sizeof header + header.given_size() + header.taken_size();
}

}  // namespace mvx

#endif  // MVX_PROTO_ACCESS_H_
