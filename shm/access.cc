#include "shm/access.h"

#include "kernel/marshal/entry.h"

namespace mvx {

namespace {

constexpr size_t kDigestedSize = BlobHeader::kPrefixSize + BlobHeader::kFastDigestSize;

void Digest(const uint8_t* bytes, size_t size, uint8_t* out) {
  __builtin_memcpy(out, bytes, BlobHeader::kPrefixSize);
  WriteFastDigest(bytes, size, out + BlobHeader::kPrefixSize);
}

size_t FirstDifference(const uint8_t* a, const uint8_t* b, size_t from, size_t size) {
  while (from + 8 <= size && Load<uint64_t>(a + from) == Load<uint64_t>(b + from)) from += 8;
  while (from < size && a[from] == b[from]) ++from;
  return from;
}

// Where the equivalent pointers begin whose first difference is at `at`; `size` if there are none.
// Variants' addresses differ in their second to sixth bytes only.
size_t PointerAround(const uint8_t* own, const uint8_t* leaders, size_t at, size_t size,
                     const Layout& layout) {
  for (size_t back = 1; back <= 5 && back <= at; ++back) {
    const size_t start = at - back;
    if (start + 8 <= size && layout.ToLeader(Load<uint64_t>(own + start)) ==
                                 LeaderAddress(Load<uint64_t>(leaders + start))) {
      return start;
    }
  }
  return size;
}

bool AreEquivalent(const uint8_t* own, const uint8_t* leaders, size_t size, const Layout& layout) {
  for (size_t at = 0; (at = FirstDifference(own, leaders, at, size)) < size; at += 8) {
    at = PointerAround(own, leaders, at, size, layout);
    if (at == size) return false;
  }
  return true;
}

void AdoptOwnPointers(const uint8_t* shadow, uint8_t* taken, size_t size, const Layout& layout) {
  for (size_t at = 0; (at = FirstDifference(shadow, taken, at, size)) < size; ++at) {
    const size_t start = PointerAround(shadow, taken, at, size, layout);
    if (start != size) Store(taken + start, Load<uint64_t>(shadow + start));
  }
}

uint64_t Combine(AccessKind kind, uint64_t old, uint64_t operand) {
  switch (kind) {
    case AccessKind::kAdd:
      return old + operand;
    case AccessKind::kAnd:
      return old & operand;
    case AccessKind::kOr:
      return old | operand;
    case AccessKind::kXor:
      return old ^ operand;
    case AccessKind::kNegate:
      return -old;
    default:
      return operand;
  }
}

}  // namespace

size_t EncodeRequest(const Access& access, const Layout& layout, bool digested, uint8_t* record) {
  AccessHeader header = {.kind = access.kind,
                         .origin = access.origin,
                         .marks = AccessHeader::kAnnounced,
                         .address = OnWire(layout.ToLeader(access.address)),
                         .size = access.size};
  if (access.continued) header.marks |= AccessHeader::kContinued;
  const size_t given = GivenSize(access.kind, access.size);
  if (digested) {
    header.marks |= AccessHeader::kDigested;
    Digest(access.given, given, record + sizeof header);
  } else if (given != 0) {
    __builtin_memcpy(record + sizeof header, access.given, given);
  }
  header.record_size = static_cast<uint32_t>(sizeof header + header.given_size());
  Store(record, header);
  return header.record_size;
}

size_t EncodeOutcome(const Access& access, uint8_t* record) {
  auto header = Load<AccessHeader>(record);
  header.marks &= ~AccessHeader::kAnnounced;
  if (access.faulted) header.marks |= AccessHeader::kFaulted;
  header.done = access.done;
  header.record_size += static_cast<uint32_t>(header.taken_size());
  Store(record, header);
  return header.taken_size();
}

bool MatchesRequest(const Access& access, const uint8_t* record, const Layout& layout,
                    bool pointers, bool exempt) {
  const auto header = Load<AccessHeader>(record);
  if (header.kind != access.kind || header.origin != access.origin || header.size != access.size ||
      LeaderAddress(header.address) != layout.ToLeader(access.address)) {
    return false;
  }
  // Only a search and a fault end early. A part left out would otherwise never be compared.
  if (header.done != header.size && header.kind != AccessKind::kFind &&
      !(header.marks & (AccessHeader::kAnnounced | AccessHeader::kFaulted))) {
    return false;
  }
  if (exempt && Writes(access.kind)) return true;
  const uint8_t* leaders = record + sizeof header;
  const size_t size = GivenSize(access.kind, access.size);
  if (!(header.marks & AccessHeader::kDigested)) {
    return pointers ? AreEquivalent(access.given, leaders, size, layout)
                    : FirstDifference(access.given, leaders, 0, size) == size;
  }
  if (!IsDigested(access, pointers)) return false;
  uint8_t own[kDigestedSize];
  Digest(access.given, size, own);
  return FirstDifference(own, leaders, 0, sizeof own) == sizeof own;
}

void TakeOutcome(const uint8_t* record, Access& access) {
  const auto header = Load<AccessHeader>(record);
  access.done = header.done;
  access.faulted = header.marks & AccessHeader::kFaulted;
  if (header.taken_size() == 0) return;
  __builtin_memcpy(access.taken, record + sizeof header + header.given_size(), header.taken_size());
}

void Modify(const Access& access, const uint8_t* old, uint8_t* changed) {
  const size_t size = access.size;
  if (access.kind == AccessKind::kCompareExchange) {
    const bool expected = FirstDifference(old, access.given + size, 0, size) == size;
    __builtin_memcpy(changed, expected ? access.given : old, size);
    return;
  }
  uint64_t value = 0;
  uint64_t operand = 0;
  __builtin_memcpy(&value, old, size);
  __builtin_memcpy(&operand, access.given, GivenSize(access.kind, size));
  value = Combine(access.kind, value, operand);
  __builtin_memcpy(changed, &value, size);
}

void ApplyToShadow(Access& access, uint8_t* shadow, const Layout& layout) {
  if (access.done == 0 || access.kind == AccessKind::kFind) return;
  if (access.kind == AccessKind::kWrite) {
    __builtin_memcpy(shadow, access.given, access.done);
  } else if (access.kind == AccessKind::kFill) {
    for (size_t at = 0; at < access.done; ++at) shadow[at] = access.given[at % 8];
  } else {
    AdoptOwnPointers(shadow, access.taken, access.done, layout);
    if (Modifies(access.kind) && !access.faulted) Modify(access, access.taken, shadow);
  }
}

}  // namespace mvx
