// A call's entry record: all that must be equal between variants, in a form that is equal exactly
// when they agree. Freestanding.

#ifndef MVX_KERNEL_MARSHAL_ENTRY_H_
#define MVX_KERNEL_MARSHAL_ENTRY_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernel/layout.h"
#include "kernel/marshal/plan.h"
#include "kernel/syscalls/row.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// Writes the SHA-256 of some bytes. Only monitors have one.
using StrongDigest = void (*)(const uint8_t* bytes, size_t size, uint8_t* digest);

// Writes their 128-bit XXH3, and leaves the vector registers as they are.
void WriteFastDigest(const uint8_t* bytes, size_t size, uint8_t* digest);

// Writes the entry to `out`, which has room for PlanSummary::entry_size, and returns its size.
// `row` is null for a call that has none. `strong` is needed with RecordHeader::kStrongDigest.
size_t EncodeEntry(const Syscall* row, const Call& call, std::span<const Region> plan,
                   const Layout& layout, uint8_t flags, StrongDigest strong, uint8_t* out);

// Whether the entry has a blob for `region`.
constexpr bool HasBlob(const Region& region) {
  if (region.embedded || (region.form == Region::kPointers && !region.cut_short)) return false;
  return (region.direction & kIn) != 0 || region.holder != Region::kNoHolder;
}

// The entry of a write under --exempt-files has only the descriptor. Returns its size.
inline size_t EncodeExemptEntry(const Call& call, uint8_t flags, uint8_t* out) {
  constexpr uint32_t kSize = sizeof(RecordHeader) + sizeof(uint64_t);
  Store(out, RecordHeader{kSize, static_cast<uint16_t>(call.number), flags, /*arg_count=*/1});
  Store<uint64_t>(out + sizeof(RecordHeader), static_cast<uint32_t>(call.args[0]));
  return kSize;
}
inline bool IsExemptEntry(const RecordHeader& header) {
  return header.arg_count == 1 &&
         !(header.flags & ~(RecordHeader::kYields | RecordHeader::kStrongDigest)) &&
         FirstRowOf(header.number).has(kWritesFiles);
}

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_ENTRY_H_
