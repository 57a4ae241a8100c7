// How the marshaller reaches a call's buffers in external segments, which the kernel cannot reach
// at the addresses that the program knows.

#ifndef MVX_KERNEL_MARSHAL_SEGMENT_BUFFERS_H_
#define MVX_KERNEL_MARSHAL_SEGMENT_BUFFERS_H_

#include <cstddef>
#include <cstdint>

#include "kernel/layout.h"

namespace mvx {

class SegmentBuffers {
 public:
  enum Phase : uint8_t {
    // All variants read the call's inputs.
    kPlanning,
    // The leader tries its outputs, and writes back what it has read.
    kPreparing,
    // The call has run.
    kFinishing,
  };

  virtual ~SegmentBuffers() = default;

  virtual bool Touches(Range range) const = 0;
  // For ranges that it touches, as the marshaller's Access does them.
  virtual size_t Read(Phase phase, uint64_t address, void* to, size_t size) = 0;
  virtual bool Write(Phase phase, uint64_t address, const void* from, size_t size) = 0;
};

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_SEGMENT_BUFFERS_H_
