// The buffers of system calls that lie in external segments.
//
// Inputs are read once, as accesses before the call's entry. The call then runs on private buffers.
// Its outputs are the kernel's and their places are in the entry, so they need no check of their
// own.

#ifndef MVX_MONITOR_SHM_BUFFERS_H_
#define MVX_MONITOR_SHM_BUFFERS_H_

#include <cstddef>
#include <cstdint>

#include "kernel/marshal/remote.h"
#include "monitor/shm/memory.h"

namespace mvx {

class SegmentCallMemory : public SegmentMemory, public SegmentBuffers {
 public:
  using SegmentMemory::Read;
  using SegmentMemory::SegmentMemory;
  using SegmentMemory::Write;

  bool Touches(Range range) const override { return segments().external.Touches(range); }
  size_t Read(Phase phase, uint64_t address, void* to, size_t size) override;
  bool Write(Phase phase, uint64_t address, const void* from, size_t size) override;

 protected:
  // Makes an access of which the other variants hear nothing.
  virtual void MakeUnseen(Access& access, const Segment& segment) = 0;

 private:
  size_t TransferUnseen(Access whole, size_t size, bool only_tries);
};

}  // namespace mvx

#endif  // MVX_MONITOR_SHM_BUFFERS_H_
