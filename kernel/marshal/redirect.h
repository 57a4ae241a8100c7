// Private buffers, for a call that runs while other threads do. The kernel then reads what was
// compared, and its writes reach the program only once the thread has its turn again.
// Freestanding.

#ifndef MVX_KERNEL_MARSHAL_REDIRECT_H_
#define MVX_KERNEL_MARSHAL_REDIRECT_H_

#include <cstdint>

#include "kernel/marshal/plan.h"
#include "kernel/syscalls/table.h"
#include "proto/record.h"

namespace mvx {

// Whether the kernel may leave parts of an output untouched, which must then keep their contents.
constexpr bool NeedsContents(const Region& region) {
  return (region.direction & kIn) || region.extent == Region::kWhole;
}

// Direct I/O works only on memory that is aligned. So a private buffer of a size that it could have
// lies at the first address from `free` on that is aligned as the program's is.
constexpr bool MayBeDirect(const Region& region) {
  return region.form == Region::kElements && region.size % 512 == 0;
}
constexpr uint64_t PlaceLike(const Region& region, uint64_t free) {
  return MayBeDirect(region) ? free + (region.address - free) % kPageSize : free;
}

// Gives each output that needs its contents a copy, and checks that the others could be written.
// If not, the call has to run on the program's own memory, to fail as it would natively.
template <typename Access>
bool PrepareOutputs(Access& access) {
  for (Region& region : access.regions()) {
    if (!(region.direction & kOut)) continue;
    for (const uint64_t address : {region.address, region.address + region.size - 1}) {
      uint8_t byte = 0;
      if (access.Read(address, &byte, 1) != 1 || !access.Write(address, &byte, 1)) return false;
    }
    if (region.copy != nullptr || region.embedded || !NeedsContents(region)) continue;
    region.copy = access.Allocate(region.size);
    if (region.copy == nullptr) return false;
    if (access.Read(region.address, region.copy, region.size) != region.size) return false;
  }
  return true;
}

// Points `call`, and the copies that hold pointers, at the private buffers. `place` returns the
// address of one for a region, or 0 if there is no room. The caller then brings the copies there.
template <typename Access, typename Place>
bool Redirect(Access& access, Call& call, Place place) {
  for (Region& region : access.regions()) {
    if (region.embedded) {
      region.kernel_address = access.regions()[region.holder].kernel_address + region.offset;
      continue;
    }
    region.kernel_address = place(region);
    if (region.kernel_address == 0) return false;
    if (region.holder == Region::kNoHolder) {
      call.args[region.arg] = region.kernel_address;
    } else {
      Store(access.regions()[region.holder].copy + region.offset, region.kernel_address);
    }
  }
  return true;
}

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_REDIRECT_H_
