// libc's memmove, memset, memchr, memcmp, strcmp and strlen, as few accesses as their size allows.
// Agents and monitors run the same code, so they cut a call into the same parts. Freestanding.
//
// It takes a `Memory` for the variant's addresses, in segments or not:
//
//   Stretch Locate(uint64_t address);
//   bool Make(Access& access, const Stretch& stretch);   False unless it is done to its end.
//   uint8_t* buffer();                                    Room for twice kMaxAccess bytes.

#ifndef MVX_SHM_BULK_H_
#define MVX_SHM_BULK_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "shm/access.h"
#include "shm/segment.h"

namespace mvx {

// A call in progress. All of it lives in the function's registers, so whoever is interrupted can
// leave the rest to another.
struct BulkCall {
  uint64_t first = 0;   // rdi
  uint64_t second = 0;  // rsi
  uint64_t count = 0;   // rdx
  uint64_t result = 0;  // rax, which begins as `first`.
};

constexpr bool TakesTwoPointers(AccessOrigin function) {
  return function == AccessOrigin::kMemmove || function == AccessOrigin::kMemcmp ||
         function == AccessOrigin::kStrcmp;
}

template <typename Memory>
class Bulk {
 public:
  Bulk(Memory& memory, AccessOrigin origin, BulkCall& call)
      : memory_(memory), origin_(origin), call_(call) {}

  // Each returns false if it had to stop, with the call at the part that is left.
  bool Run() {
    switch (origin_) {
      case AccessOrigin::kMemmove:
        return call_.first - call_.second < call_.count ? CopyBackwards() : Copy(kMaxAccess);
      case AccessOrigin::kMemset:
        return Fill((call_.second & 0xff) * 0x0101'0101'0101'0101);
      case AccessOrigin::kMemchr:
        if (!Find(static_cast<uint8_t>(call_.second))) return false;
        call_.result = call_.count != 0 ? call_.first : 0;
        return true;
      case AccessOrigin::kStrlen:
        call_.count = ~call_.first;
        if (!Find(0)) return false;
        call_.result = call_.first - call_.result;
        return true;
      case AccessOrigin::kStrcmp:
        call_.count = ~uint64_t{0};
        return Compare();
      default:
        return Compare();
    }
  }

  // In parts of at most `limit` bytes, each of which is read before it is written.
  bool Copy(uint64_t limit) {
    while (call_.count != 0) {
      const Stretch from = memory_.Locate(call_.second);
      const Stretch to = memory_.Locate(call_.first);
      // Parts end between words, so that no pointer is cut in two.
      const uint32_t size = Part(std::min(limit, kMaxAccess - call_.first % 8), to, from);
      Access read = At(AccessKind::kRead, call_.second, size);
      Make(read, from);
      Access write = At(AccessKind::kWrite, call_.first, read.done);
      if (read.done != 0) Make(write, to);
      call_.second += Advance(write.done);
      if (write.done != size) return false;
    }
    return true;
  }

  bool Fill(uint64_t pattern) {
    while (call_.count != 0) {
      const Stretch to = memory_.Locate(call_.first);
      Access fill = At(AccessKind::kFill, call_.first, Part(kMaxAccess, to));
      Store(memory_.buffer(), pattern);
      const bool whole = Make(fill, to);
      const uint64_t shift = 8 * (Advance(fill.done) % 8);
      if (!whole) return false;
      if (shift != 0) pattern = pattern >> shift | pattern << (64 - shift);
    }
    return true;
  }

 private:
  // Strings are mostly short, and what is read travels.
  static constexpr uint64_t kStringPart = 256;

  static uint64_t LeftInPage(uint64_t address) { return kPageSize - address % kPageSize; }

  uint32_t Part(uint64_t limit, const Stretch& first) const {
    return static_cast<uint32_t>(std::min({limit, call_.count, first.range.end - call_.first}));
  }
  uint32_t Part(uint64_t limit, const Stretch& first, const Stretch& second) const {
    return Part(std::min(limit, second.range.end - call_.second), first);
  }

  uint64_t Advance(uint64_t size) {
    call_.first += size;
    call_.count -= size;
    return size;
  }

  Access At(AccessKind kind, uint64_t address, uint32_t size) {
    return {.kind = kind,
            .origin = origin_,
            .size = size,
            .address = address,
            .given = memory_.buffer(),
            .taken = memory_.buffer()};
  }

  bool Make(Access& access, const Stretch& stretch) {
    access.continued = counted_;
    counted_ |= stretch.shared;
    // Nothing lies at the very last address, which a stretch cannot include.
    if (access.size == 0) access.size = 1;
    return memory_.Make(access, stretch);
  }

  bool CopyBackwards() {
    while (call_.count != 0) {
      const uint64_t from_end = call_.second + call_.count;
      const uint64_t to_end = call_.first + call_.count;
      const Stretch from = memory_.Locate(from_end - 1);
      const Stretch to = memory_.Locate(to_end - 1);
      const auto size =
          static_cast<uint32_t>(std::min({kMaxAccess - -to_end % 8, call_.count,
                                          from_end - from.range.start, to_end - to.range.start}));
      Access read = At(AccessKind::kRead, from_end - size, size);
      Access write = At(AccessKind::kWrite, to_end - size, size);
      if (!Make(read, from) || !Make(write, to)) return false;
      call_.count -= size;
    }
    return true;
  }

  // Moves on to the byte, or to the end of the count.
  bool Find(uint8_t byte) {
    while (call_.count != 0) {
      const Stretch where = memory_.Locate(call_.first);
      Access find = At(AccessKind::kFind, call_.first, Part(kMaxAccess, where));
      *memory_.buffer() = byte;
      const bool whole = Make(find, where);
      Advance(find.done);
      if (!whole || find.done != find.size) return whole;
    }
    return true;
  }

  bool Compare() {
    const bool strings = origin_ == AccessOrigin::kStrcmp;
    for (call_.result = 0; call_.count != 0;) {
      const Stretch first = memory_.Locate(call_.first);
      const Stretch second = memory_.Locate(call_.second);
      const uint64_t limit =
          strings ? std::min({kStringPart, LeftInPage(call_.first), LeftInPage(call_.second)})
                  : kMaxAccess;
      Access left = At(AccessKind::kRead, call_.first, Part(limit, first, second));
      Access right = At(AccessKind::kRead, call_.second, left.size);
      right.taken += kMaxAccess;
      if (!Make(left, first) || !Make(right, second)) return false;
      size_t at = 0;
      while (!strings && at + 8 <= left.size &&
             Load<uint64_t>(left.taken + at) == Load<uint64_t>(right.taken + at)) {
        at += 8;
      }
      for (; at < left.size; ++at) {
        call_.result = static_cast<uint32_t>(left.taken[at] - right.taken[at]);
        if (call_.result != 0 || (strings && left.taken[at] == 0)) return true;
      }
      call_.second += Advance(left.size);
    }
    return true;
  }

  Memory& memory_;
  const AccessOrigin origin_;
  BulkCall& call_;
  bool counted_ = false;
};

}  // namespace mvx

#endif  // MVX_SHM_BULK_H_
