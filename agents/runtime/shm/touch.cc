#include "agents/runtime/shm/touch.h"

#include <algorithm>
#include <bit>

namespace mvx {

// Defined in touch.S. Each returns false after a fault.
extern "C" {
// Moves every byte once, and 1, 2, 4, 8 or 16 of them in one piece.
bool MoveOnce(void* to, const void* from, size_t size);
bool FillOnce(void* to, uint64_t pattern, size_t size);
// These leave the old value in `value`.
bool AtomicAdd(void* word, void* value, size_t size);
bool AtomicExchange(void* word, void* value, size_t size);
// `value` begins as the expected one.
bool AtomicCompareExchange(void* word, void* value, size_t size, const void* desired);
}

namespace {

// Returns the number of bytes before the first `byte`.
size_t Search(const uint8_t* bytes, size_t size, uint8_t byte) {
  constexpr uint64_t kOnes = 0x0101'0101'0101'0101;
  size_t at = 0;
  for (; at + 8 <= size; at += 8) {
    const uint64_t word = Load<uint64_t>(bytes + at) ^ byte * kOnes;
    if (((word - kOnes) & ~word & kOnes << 7) != 0) break;
  }
  while (at < size && bytes[at] != byte) ++at;
  return at;
}

bool Find(Access& access, const uint8_t* real) {
  uint8_t piece[1024];
  // Most searches end soon.
  for (size_t limit = 64; access.done < access.size; limit = sizeof piece) {
    const uint8_t* at = real + access.done;
    const size_t size = std::min({limit, size_t{access.size - access.done},
                                  kPageSize - reinterpret_cast<uint64_t>(at) % kPageSize});
    if (!MoveOnce(piece, at, size)) return false;
    const size_t found = Search(piece, size, *access.given);
    access.done += found;
    if (found < size) break;
  }
  return true;
}

// Reads, writes or fills page by page, so that `done` tells where a file ends.
bool Transfer(Access& access, uint8_t* real) {
  while (access.done < access.size) {
    uint8_t* at = real + access.done;
    const size_t size = std::min(size_t{access.size - access.done},
                                 kPageSize - reinterpret_cast<uint64_t>(at) % kPageSize);
    bool moved = false;
    if (access.kind == AccessKind::kRead) {
      moved = MoveOnce(access.taken + access.done, at, size);
    } else if (access.kind == AccessKind::kWrite) {
      moved = MoveOnce(at, access.given + access.done, size);
    } else {
      const int shift = 8 * static_cast<int>(access.done % 8);
      moved = FillOnce(at, std::rotr(Load<uint64_t>(access.given), shift), size);
    }
    if (!moved) return false;
    access.done += size;
  }
  return true;
}

// Makes a read-modify-write, and leaves the old value in `old`, which has room for 16 bytes.
bool Change(const Access& access, uint8_t* real, uint64_t* old) {
  const size_t size = access.size;
  auto* old_bytes = reinterpret_cast<uint8_t*>(old);
  uint8_t changed[16];
  if (access.origin != AccessOrigin::kAtomic) {
    if (!MoveOnce(old, real, size)) return false;
    Modify(access, old_bytes, changed);
    return MoveOnce(real, changed, size);
  }
  if (access.kind == AccessKind::kCompareExchange) {
    MoveOnce(old, access.given + size, size);
    return AtomicCompareExchange(real, old, size, access.given);
  }
  if (access.kind == AccessKind::kAdd || access.kind == AccessKind::kExchange) {
    MoveOnce(old, access.given, size);
    return (access.kind == AccessKind::kAdd ? AtomicAdd : AtomicExchange)(real, old, size);
  }
  // The other instructions do not tell the old value.
  if (!MoveOnce(old, real, size)) return false;
  for (;;) {
    const uint64_t expected = *old;
    Modify(access, old_bytes, changed);
    if (!AtomicCompareExchange(real, old, size, changed)) return false;
    if (*old == expected) return true;
  }
}

}  // namespace

void PerformAccess(Access* access, uint64_t real) {
  auto* memory = reinterpret_cast<uint8_t*>(real);
  access->done = 0;
  if (!Modifies(access->kind)) {
    access->faulted =
        access->kind == AccessKind::kFind ? !Find(*access, memory) : !Transfer(*access, memory);
    return;
  }
  uint64_t old[2] = {};
  access->faulted = !Change(*access, memory, old);
  if (access->faulted) return;
  access->done = access->size;
  MoveOnce(access->taken, old, access->size);
}

bool LocateNow(uint64_t address, Stretch& stretch) {
  const volatile uint64_t& version = segment_table.version;
  const uint64_t before = version;
  const SegmentTable* table = &segment_table;
  // The compiler must not take the table for a constant.
  asm volatile("" : "+r"(table) : : "memory");
  stretch = Locate(table->all(), address);
  asm volatile("" : : : "memory");
  return before % 2 == 0 && version == before;
}

}  // namespace mvx
