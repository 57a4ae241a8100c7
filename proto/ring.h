// A ring of bytes between one producer and one consumer in different processes. Freestanding.

#ifndef MVX_PROTO_RING_H_
#define MVX_PROTO_RING_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace mvx {

// Positions count bytes from the start of the stream. A monitor keeps its own position in its own
// memory and bounds the other one, since a variant can write to both.
struct Ring {
  static constexpr size_t kCapacity = size_t{1} << 20;

  void CopyIn(uint64_t position, const void* from, size_t size) {
    const size_t offset = position % kCapacity;
    const size_t first = kCapacity - offset;
    // A copy of a constant size is then a few moves.
    if (size <= first) return static_cast<void>(__builtin_memcpy(bytes + offset, from, size));
    __builtin_memcpy(bytes + offset, from, first);
    __builtin_memcpy(bytes, static_cast<const char*>(from) + first, size - first);
  }

  void CopyOut(uint64_t position, void* to, size_t size) const {
    const size_t offset = position % kCapacity;
    const size_t first = kCapacity - offset;
    if (size <= first) return static_cast<void>(__builtin_memcpy(to, bytes + offset, size));
    __builtin_memcpy(to, bytes + offset, first);
    __builtin_memcpy(static_cast<char*>(to) + first, bytes, size - first);
  }

  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> consumed;
  alignas(64) uint8_t bytes[kCapacity];
};

}  // namespace mvx

#endif  // MVX_PROTO_RING_H_
