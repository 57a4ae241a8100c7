#ifndef MVX_KERNEL_MARSHAL_VECTOR_DIGEST_H_
#define MVX_KERNEL_MARSHAL_VECTOR_DIGEST_H_

#include <cstddef>
#include <cstdint>

namespace mvx {

// Writes the 128-bit XXH3 of some bytes. It changes xmm0 to xmm15 but not the wider registers'
// upper parts, so an agent can afford to save them. Freestanding.
void WriteDigestWithSse2(const uint8_t* bytes, size_t size, uint8_t* digest);

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_VECTOR_DIGEST_H_
