// A call's result record: collected on the leader, and applied to every variant. Freestanding.
//
// After its fixed part it has, in the plan's order, a 32-bit length and that many bytes for each
// output, and the leader's value for each cookie that the call registers.

#ifndef MVX_KERNEL_MARSHAL_OUTCOME_H_
#define MVX_KERNEL_MARSHAL_OUTCOME_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernel/marshal/plan.h"
#include "kernel/syscalls/results.h"
#include "proto/record.h"

namespace mvx {

struct ResultHeader {
  RecordHeader record;
  int64_t value = 0;
};

// Where the outputs begin in the result of an entry with `entry_flags`.
constexpr size_t OutputsOffset(uint8_t entry_flags) {
  return sizeof(ResultHeader) + (entry_flags & RecordHeader::kYields ? sizeof(uint32_t) : 0);
}

// Completes the record at `out`, whose outputs are in place, and returns its size.
inline size_t FinishResult(uint8_t* out, uint8_t entry_flags, int64_t value, uint32_t ticket,
                           size_t outputs_size, bool attention) {
  const size_t size = OutputsOffset(entry_flags) + outputs_size;
  const uint8_t flags = RecordHeader::kResult | (attention ? RecordHeader::kAttention : 0);
  Store(out, RecordHeader{.size = static_cast<uint32_t>(size), .flags = flags});
  Store(out + offsetof(ResultHeader, value), value);
  if (entry_flags & RecordHeader::kYields) Store(out + sizeof(ResultHeader), ticket);
  return size;
}

// The descriptor for which a call's result gets the mark kFromPeer, or -1. `leads_outside` says
// that the call's own is a socket that does.
inline int64_t PeerDescriptor(const Syscall& row, const Call& call, int64_t result,
                              bool leads_outside) {
  if (row.effect == Effect::kAccepts && result >= 0) return result;
  if (!row.receives || !leads_outside || result <= 0) return -1;
  return static_cast<uint32_t>(call.args[row.fd_arg]);
}
inline void MarkResult(uint8_t* record, uint16_t mark) {
  Store(record + offsetof(RecordHeader, number), mark);
}

// How many bytes a call asks to write from memory.
inline uint64_t SizeOfWrite(std::span<const Region> plan) {
  uint64_t size = 0;
  for (const Region& region : plan) size += region.form == Region::kElements ? region.size : 0;
  return size;
}

// For the result of an exempt write.
inline void MarkIfAllWritten(uint8_t* record, std::span<const Region> plan) {
  if (static_cast<uint64_t>(Load<ResultHeader>(record).value) == SizeOfWrite(plan))
    MarkResult(record, kWroteAll);
}
// What a follower's variant is told.
inline int64_t OwnResult(const ResultHeader& result, std::span<const Region> plan) {
  return result.record.number == kWroteAll ? static_cast<int64_t>(SizeOfWrite(plan)) : result.value;
}

// The offset of the cookie that an input registers, or -1.
inline int CookieOffset(const Region& region) {
  if (region.direction != kIn || region.shape == nullptr || region.cut_short) return -1;
  for (const Field& field : region.shape->fields) {
    if (field.kind == Field::kNone) break;
    if (field.kind == Field::kCookie) return field.offset;
  }
  return -1;
}

inline bool WasWritten(const Region& region, int64_t result) {
  switch (region.written) {
    case Arg::kAlways:
      return result != kRestartAlways;
    case Arg::kOnInterrupt:
      return IsInterrupted(result) && result != kRestartAlways;
    case Arg::kOnPositive:
      return result > 0;
    case Arg::kEvenIfRepeated:
      return true;
    case Arg::kNever:
      return false;
    case Arg::kOnSuccess:
      return !IsError(result) && result >= region.least_result;
  }
  return false;
}

// Reads what the kernel wrote into `out`, which has room for PlanSummary::result_size. Returns the
// number of bytes.
template <typename Access>
size_t CollectOutputs(Access& access, int64_t result, uint8_t* out) {
  const std::span<const Region> plan = access.regions();
  size_t size = 0;
  int32_t vectors = Region::kNoHolder;
  uint64_t unshared = 0;
  for (const Region& region : plan) {
    if (const int offset = CookieOffset(region); offset >= 0) {
      Store(out + size, Load<uint64_t>(region.copy + offset));
      size += sizeof(uint64_t);
    }
    if (!(region.direction & kOut)) continue;
    uint64_t written = 0;
    if (WasWritten(region, result)) {
      auto count = static_cast<uint32_t>(result);
      if (region.length_holder != Region::kNoHolder) {
        access.Read(plan[region.length_holder].kernel_address + region.length_offset, &count, 4);
      }
      if (region.extent == Region::kShare) {
        if (region.holder != vectors) unshared = count;
        vectors = region.holder;
        written = unshared < region.size ? unshared : region.size;
        unshared -= written;
      } else {
        written = region.header + count * region.element_size();
        if (region.extent == Region::kWhole || written > region.size) written = region.size;
      }
      if (written != 0) written = access.Read(region.kernel_address, out + size + 4, written);
    }
    Store(out + size, static_cast<uint32_t>(written));
    size += 4 + written;
  }
  return size;
}

// The outputs of a call that wrote nothing.
inline size_t OmitOutputs(std::span<const Region> plan, uint8_t* out) {
  size_t size = 0;
  for (const Region& region : plan) {
    size += (CookieOffset(region) >= 0 ? sizeof(uint64_t) : 0) + (region.direction & kOut ? 4 : 0);
  }
  __builtin_memset(out, 0, size);
  return size;
}

// Leaves the leader's outputs as they are.
struct Untranslated {
  static bool Translate(Field::Kind, uint64_t&) { return true; }
  static bool Register(uint64_t, uint64_t) { return true; }
};

template <typename Translator>
bool TranslateMembers(const Shape& shape, std::span<uint8_t> bytes, Translator& translator) {
  for (const Field& field : shape.fields) {
    if (field.kind == Field::kNone) break;
    if (field.kind == Field::kBytes || field.kind == Field::kText) continue;
    for (size_t at = field.offset; at + 8 <= bytes.size(); at += shape.size) {
      auto value = Load<uint64_t>(&bytes[at]);
      if (!translator.Translate(field.kind, value)) return false;
      Store(&bytes[at], value);
    }
  }
  return true;
}

// An output in read-only memory is one that the kernel could not change either.
template <typename Access>
bool WriteOrFind(Access& access, uint64_t address, std::span<const uint8_t> bytes) {
  if (access.Write(address, bytes.data(), bytes.size())) return true;
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (uint8_t byte = 0; access.Read(address + at, &byte, 1) != 1 || byte != bytes[at])
      return false;
  }
  return true;
}

// Writes `outputs` to the program's memory, changing them in place as `translator` says. Fails if
// they do not fit the plan, the memory cannot be written or the translator declines. Applying a
// fresh copy of the same outputs again does no harm.
template <typename Access, typename Translator>
bool ApplyOutputs(Access& access, std::span<uint8_t> outputs, Translator& translator) {
  for (const Region& region : access.regions()) {
    if (const int offset = CookieOffset(region); offset >= 0) {
      if (outputs.size() < sizeof(uint64_t) ||
          !translator.Register(Load<uint64_t>(outputs.data()),
                               Load<uint64_t>(region.copy + offset))) {
        return false;
      }
      outputs = outputs.subspan(sizeof(uint64_t));
    }
    if (!(region.direction & kOut)) continue;
    if (outputs.size() < 4) return false;
    const auto size = Load<uint32_t>(outputs.data());
    if (size > region.size || size > outputs.size() - 4) return false;
    const std::span<uint8_t> bytes = outputs.subspan(4, size);
    outputs = outputs.subspan(4 + size);
    if (size == 0) continue;
    if (region.shape != nullptr && !TranslateMembers(*region.shape, bytes, translator))
      return false;
    if (!WriteOrFind(access, region.address, bytes)) return false;
  }
  return outputs.empty();
}

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_OUTCOME_H_
