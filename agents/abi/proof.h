// A follower's variant can write to its ring, and to the position in it. So its monitor counts a
// record as verified only if the agent has put a digest of what it compared in place of the header.
// Freestanding.

#ifndef MVX_AGENTS_ABI_PROOF_H_
#define MVX_AGENTS_ABI_PROOF_H_

#include <cstddef>
#include <cstdint>

#include "kernel/marshal/entry.h"
#include "proto/record.h"

namespace mvx {

// Results and sync ops say what to do. The other records say what a variant has to ask for.
constexpr bool NeedsProof(uint8_t flags) {
  return (flags & RecordHeader::kShm) || !(flags & (RecordHeader::kResult | RecordHeader::kSync));
}

inline uint64_t ProofOf(const void* record, size_t size) {
  // The shortest records are the most frequent ones.
  if (size == kShortRecord) {
    uint64_t proof = 0;
    for (size_t at = 0; at < kShortRecord; at += sizeof proof) {
      proof =
          (proof ^ Load<uint64_t>(static_cast<const char*>(record) + at)) * 0x9e37'79b9'7f4a'7c15;
      proof ^= proof >> 32;
    }
    return proof;
  }
  uint8_t digest[BlobHeader::kFastDigestSize];
  WriteFastDigest(static_cast<const uint8_t*>(record), size, digest);
  return Load<uint64_t>(digest);
}

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_PROOF_H_
