#include "kernel/marshal/vector_digest.h"

#define XXH_NO_STDLIB
#define XXH_NO_STREAM
#define XXH_VECTOR 1  // SSE2, which every x86-64 processor has.
#include <xxhash.h>

namespace mvx {

[[gnu::force_align_arg_pointer]] void WriteDigestWithSse2(const uint8_t* bytes, size_t size,
                                                          uint8_t* digest) {
  const XXH128_hash_t sum = XXH3_128bits(bytes, size);
  __builtin_memcpy(digest, &sum, sizeof sum);
}

}  // namespace mvx
