// A call's plan: every piece of memory that the call names, with a copy of those that the kernel
// reads. Comparing, copying results and redirecting all work on plans, so each is written once for
// all shapes of argument. Freestanding.
//
// The code in this folder takes an `Access` to the variant's memory, local or remote:
//
//   size_t Read(uint64_t address, void* to, size_t size);          The number of bytes copied.
//   bool Write(uint64_t address, const void* from, size_t size);
//   uint8_t* Allocate(size_t size);                                Null when there is no room.
//   Region* AddRegion();                                           The same.
//   std::span<Region> regions();

#ifndef MVX_KERNEL_MARSHAL_PLAN_H_
#define MVX_KERNEL_MARSHAL_PLAN_H_

#include <cstddef>
#include <cstdint>

#include "kernel/layout.h"
#include "kernel/syscalls/row.h"
#include "kernel/syscalls/table.h"
#include "proto/record.h"

namespace mvx {

// The most that the kernel transfers in one call.
inline constexpr uint64_t kMaxTransfer = 0x7fff'f000;

inline constexpr uint64_t kNoSendLimit = 0;

struct Region {
  // How its bytes are compared.
  enum Form : uint8_t { kElements, kText, kSocketAddress, kControl, kBits, kPointers };
  // How much of it the kernel wrote.
  enum Extent : uint8_t {
    kWhole,
    kResultElements,
    kLengthElements,  // As many elements as the 32-bit length in `length_holder` says.
    kShare,           // Its part of the result, or of the length if there is a `length_holder`.
  };
  static constexpr int32_t kNoHolder = -1;

  uint64_t address = 0;
  uint64_t size = 0;
  // Where the kernel finds it: `address`, or a private buffer.
  uint64_t kernel_address = 0;
  uint8_t* copy = nullptr;
  const Shape* shape = nullptr;
  // The region with the pointer to this one at `offset`. Without one, the pointer is `arg`.
  int32_t holder = kNoHolder;
  uint32_t offset = 0;
  int32_t length_holder = kNoHolder;
  uint32_t length_offset = 0;
  // In an array of messages, how many must succeed for this one to be written.
  uint16_t least_result = 0;
  uint8_t arg = 0;
  uint8_t direction = 0;
  uint8_t header = 0;
  Form form = kElements;
  Extent extent = kWhole;
  Arg::Written written = Arg::kOnSuccess;
  // It is the holder's member at `offset`, not something that a member points to.
  bool embedded = false;
  // The kernel writes to a member that is embedded in it.
  bool has_outputs = false;
  // The memory ended early, and `size` is what could be read.
  bool cut_short = false;
  // For kBits: how many bits at the end of the last word do not count.
  uint8_t spare_bits = 0;

  size_t element_size() const { return shape == nullptr ? 1 : shape->size; }
};

// The arguments, as bits, that give the length of a socket address that is not there. The kernel
// ignores them, so programs leave them unset. A length that the kernel always writes, as that of
// getsockopt, counts even without a buffer.
inline uint32_t IgnoredLengths(const Syscall& row, const Call& call) {
  uint32_t ignored = 0;
  for (size_t i = 0; i < row.arg_count; ++i) {
    const Arg& arg = row.args[i];
    if (call.args[i] == 0 &&
        (arg.kind == Arg::kSocketAddress ||
         (arg.count_is_indirect && row.args[arg.count_arg].written != Arg::kAlways))) {
      ignored |= 1U << arg.count_arg;
    }
  }
  return ignored;
}

struct PlanSummary {
  // The access ran out of room, so the plan is not usable.
  bool overflowed = false;
  // Some input could not be read.
  bool faulty = false;
  // The call asks to send more than the plan's limit, and the plan has only the beginning.
  bool shortened = false;
  // Upper bounds on the sizes of the entry record and the result record.
  uint64_t entry_size = sizeof(RecordHeader) + 8 * kMaxArgs;
  uint64_t result_size = sizeof(RecordHeader) + 16;
};

template <typename Access>
class Planner {
 public:
  Planner(const Syscall& row, const Call& call, Access& access, uint64_t send_limit)
      : row_(row), call_(call), access_(access), send_limit_(send_limit) {}

  PlanSummary Run() {
    const uint32_t ignored = IgnoredLengths(row_, call_);
    for (arg_ = 0; arg_ < row_.arg_count; ++arg_) {
      const Arg& arg = row_.args[arg_];
      if (arg.points_to_memory() && call_.args[arg_] != 0 && !(ignored >> arg_ & 1)) AddArg(arg);
    }
    if (has_indirect_count_) LinkIndirectCounts();
    // Member by member: a wider load would wait for the narrow stores.
    return {summary_.overflowed, summary_.faulty, summary_.shortened, summary_.entry_size,
            summary_.result_size};
  }

 private:
  static constexpr uint64_t kMaxPath = 4096;
  static constexpr uint64_t kMaxExecString = 32 * kPageSize;
  static constexpr uint64_t kMaxExecBytes = uint64_t{8} << 20;
  static constexpr uint64_t kMaxVectors = 1024;
  static constexpr uint64_t kMaxSocketAddress = 128;
  static constexpr uint64_t kMaxControl = uint64_t{1} << 20;
  static constexpr uint32_t kMessageSize = 56;
  static constexpr uint32_t kMessageArrayStride = 64;

  static uint64_t Min(uint64_t a, uint64_t b) { return a < b ? a : b; }

  Region& At(int32_t index) { return access_.regions()[index]; }

  Region Make(uint64_t address, uint64_t size, uint8_t direction, Region::Form form) const {
    Region region;
    region.address = region.kernel_address = address;
    region.size = size;
    region.arg = arg_;
    region.direction = direction;
    region.form = form;
    region.least_result = least_result_;
    return region;
  }

  // What the pointer at `offset` in `holder` points to.
  Region Child(int32_t holder, uint32_t offset, uint64_t size, uint8_t direction,
               Region::Form form) {
    Region region = Make(Load<uint64_t>(At(holder).copy + offset), size, direction, form);
    region.holder = holder;
    region.offset = offset;
    return region;
  }

  void AddOutputMember(int32_t holder, uint32_t offset, uint64_t size) {
    Region region = Make(At(holder).address + offset, size, kOut, Region::kElements);
    region.holder = holder;
    region.offset = offset;
    region.embedded = At(holder).has_outputs = true;
    Add(region);
  }

  // Returns the region's index, or kNoHolder if there is nothing in it to follow.
  int32_t Add(Region region) {
    if (region.address == 0 || region.size == 0 || summary_.overflowed) return Region::kNoHolder;
    if (region.direction & kIn) {
      region.copy = access_.Allocate(region.size);
      summary_.overflowed = region.copy == nullptr;
      if (summary_.overflowed) return Region::kNoHolder;
      const size_t readable = access_.Read(region.address, region.copy, region.size);
      region.cut_short = readable < region.size;
      region.size = readable;
      summary_.faulty |= region.cut_short;
      summary_.entry_size += readable;
    }
    summary_.entry_size += sizeof(BlobHeader);
    summary_.result_size += 8 + (region.direction & kOut ? region.size : 0);
    Region* added = access_.AddRegion();
    summary_.overflowed = added == nullptr;
    if (summary_.overflowed) return Region::kNoHolder;
    *added = region;
    return static_cast<int32_t>(added - access_.regions().data());
  }

  // The size of the array at `address` with its terminating zero element. Where memory ends first,
  // it is one element more than can be read.
  template <typename Element>
  uint64_t TerminatedSize(uint64_t address, uint64_t limit) {
    Element piece[256 / sizeof(Element)];
    for (uint64_t size = 0; size < limit;) {
      // Stay within the page, as the next one may be missing.
      const uint64_t in_page = (kPageSize - (address + size) % kPageSize) / sizeof(Element);
      const uint64_t count = Min(in_page != 0 ? in_page : 1, sizeof piece / sizeof(Element));
      if (access_.Read(address + size, piece, count * sizeof(Element)) != count * sizeof(Element)) {
        return Min(size + sizeof(Element), limit);
      }
      for (size_t i = 0; i < count; ++i) {
        size += sizeof(Element);
        if (piece[i] == 0) return Min(size, limit);
      }
    }
    return limit;
  }

  uint64_t Count(const Arg& arg) {
    if (arg.count_arg == kNoArg) return 1;
    uint64_t count = call_.args[arg.count_arg];
    if (arg.count_is_indirect) {
      int32_t length = 0;
      access_.Read(count, &length, sizeof length);
      count = length < 0 ? 0 : length;
    } else if (row_.args[arg.count_arg].is_32_bits()) {
      count = arg.count_is_signed ? static_cast<uint64_t>(static_cast<int32_t>(count))
                                  : static_cast<uint32_t>(count);
    }
    if (arg.count_is_signed && static_cast<int64_t>(count) < 0) return 0;
    if (arg.count_is_of_pages) count = count / kPageSize + (count % kPageSize != 0 ? 1 : 0);
    return Min(count, arg.max_count != 0 ? arg.max_count : kMaxTransfer);
  }

  void AddArg(const Arg& arg) {
    const uint64_t address = call_.args[arg_];
    switch (arg.kind) {
      case Arg::kString: {
        const uint64_t limit = arg.max_count != 0 ? arg.max_count : kMaxPath;
        Add(Make(address, TerminatedSize<char>(address, limit), kIn, Region::kText));
        return;
      }
      case Arg::kStringArray:
        return AddStrings(address);
      case Arg::kBuffer:
        return AddBuffer(arg, address);
      case Arg::kSocketAddress:
        Add(Make(address, Min(Count(arg), kMaxSocketAddress), kIn, Region::kSocketAddress));
        return;
      case Arg::kIovec:
        if (const uint64_t count = Count(arg); count <= kMaxVectors) {
          AddVectors(Add(Make(address, count * 16, kIn, Region::kPointers)), arg.direction);
        }
        return;
      case Arg::kMessage:
        return AddMessages(address, 1, kMessageSize, arg.direction);
      case Arg::kMessageArray:
        return AddMessages(address, Min(Count(arg), kMaxVectors), kMessageArrayStride,
                           arg.direction);
      case Arg::kFdSet:
        return AddDescriptorSet(address, static_cast<int32_t>(call_.args[arg.count_arg]));
      case Arg::kIndirect:
        return AddIndirect(arg, address);
      default:
        return;
    }
  }

  uint64_t WithinLimit(uint64_t size, uint64_t left) {
    if (send_limit_ == kNoSendLimit || size <= left) return size;
    summary_.shortened = true;
    return left;
  }

  void AddBuffer(const Arg& arg, uint64_t address) {
    const uint64_t size =
        WithinLimit(Min(arg.header + Count(arg) * arg.shape.size, kMaxTransfer), send_limit_);
    Region region = Make(address, size, arg.direction, Region::kElements);
    region.shape = &arg.shape;
    region.header = arg.header;
    region.written = arg.written;
    if (arg.up_to_result) region.extent = Region::kResultElements;
    has_indirect_count_ |= arg.count_is_indirect;
    Add(region);
  }

  // A socklen_t comes after its buffer among the arguments, so it has no index until the end.
  void LinkIndirectCounts() {
    for (Region& region : access_.regions()) {
      const Arg& arg = row_.args[region.arg];
      for (size_t i = 0; arg.count_is_indirect && i < access_.regions().size(); ++i) {
        if (access_.regions()[i].arg != arg.count_arg) continue;
        region.extent = Region::kLengthElements;
        region.length_holder = static_cast<int32_t>(i);
      }
    }
  }

  void AddStrings(uint64_t address) {
    const uint64_t size = TerminatedSize<uint64_t>(address, kMaxExecBytes);
    const int32_t array = Add(Make(address, size, kIn, Region::kPointers));
    if (array == Region::kNoHolder) return;
    // The kernel fails with E2BIG before it gets to the strings that are left out here.
    uint64_t total = 0;
    for (uint32_t offset = 0; offset + 8 <= At(array).size && total < kMaxExecBytes; offset += 8) {
      Region string = Child(array, offset, 0, kIn, Region::kText);
      if (string.address != 0) string.size = TerminatedSize<char>(string.address, kMaxExecString);
      total += string.size;
      Add(string);
    }
  }

  void AddVectors(int32_t array, uint8_t direction, int32_t length_holder = Region::kNoHolder,
                  uint32_t length_offset = 0) {
    if (array == Region::kNoHolder || At(array).cut_short) return;
    // The kernel refuses a negative length before it looks at any part.
    for (uint32_t offset = 0; offset < At(array).size; offset += 16) {
      if (Load<int64_t>(At(array).copy + offset + 8) < 0) return;
    }
    uint64_t room = kMaxTransfer;
    for (uint32_t offset = 0; offset < At(array).size; offset += 16) {
      uint8_t* length = At(array).copy + offset + 8;
      const uint64_t size =
          WithinLimit(Min(Load<uint64_t>(length), room), send_limit_ - (kMaxTransfer - room));
      // The kernel gets this copy of the array, and so sends nothing that the plan leaves out.
      if (summary_.shortened) Store(length, size);
      room -= size;
      Region part = Child(array, offset, size, direction, Region::kElements);
      part.extent = Region::kShare;
      part.length_holder = length_holder;
      part.length_offset = length_offset;
      // The kernel stops at a null part, so what follows it is not all sent.
      summary_.faulty |= part.address == 0 && size != 0;
      Add(part);
    }
  }

  void AddMessages(uint64_t address, uint64_t count, uint32_t stride, uint8_t direction) {
    const int32_t array = Add(Make(address, count * stride, kIn, Region::kPointers));
    if (array == Region::kNoHolder) return;
    const bool several = stride == kMessageArrayStride;
    for (uint32_t at = 0; at + kMessageSize <= At(array).size; at += stride) {
      if (several) least_result_ = static_cast<uint16_t>(at / stride + 1);
      const uint8_t* message = At(array).copy + at;
      AddMessagePart(array, at, Min(Load<uint32_t>(message + 8), kMaxSocketAddress), direction,
                     Region::kSocketAddress);
      if (const uint64_t parts = Load<uint64_t>(message + 24); parts <= kMaxVectors) {
        AddVectors(Add(Child(array, at + 16, parts * 16, kIn, Region::kPointers)), direction,
                   several ? array : Region::kNoHolder, at + kMessageSize);
      }
      AddMessagePart(array, at + 32, Min(Load<uint64_t>(message + 40), kMaxControl), direction,
                     Region::kControl);
      if (direction == kOut) {
        AddOutputMember(array, at + 8, 4);    // msg_namelen
        AddOutputMember(array, at + 40, 12);  // msg_controllen and msg_flags
      }
      if (several) AddOutputMember(array, at + kMessageSize, 4);  // msg_len
    }
    least_result_ = 0;
  }

  // A message's name or control data, whose length follows its pointer.
  void AddMessagePart(int32_t array, uint32_t offset, uint64_t size, uint8_t direction,
                      Region::Form form) {
    Region part = Child(array, offset, size, direction, form);
    part.extent = Region::kLengthElements;
    part.length_holder = array;
    part.length_offset = offset + 8;
    Add(part);
  }

  void AddDescriptorSet(uint64_t address, int32_t bits) {
    if (bits <= 0) return;
    const uint64_t size = WithinLimit((static_cast<uint64_t>(bits) + 63) / 64 * 8, send_limit_);
    Region region = Make(address, size, kInOut, Region::kBits);
    region.spare_bits = summary_.shortened ? 0 : static_cast<uint8_t>(-bits & 63);
    Add(region);
  }

  void AddIndirect(const Arg& arg, uint64_t address) {
    const int32_t holder = Add(Make(address, 16, kIn, Region::kPointers));
    if (holder == Region::kNoHolder || At(holder).cut_short) return;
    uint64_t count = 0;
    for (size_t i = arg.count_field.size; i-- > 0;) {
      count = count << 8 | At(holder).copy[arg.count_field.offset + i];
    }
    Region array = Child(holder, arg.pointer_offset, Min(count, kMaxControl) * arg.shape.size,
                         arg.direction, Region::kElements);
    array.shape = &arg.shape;
    array.extent = Region::kLengthElements;
    array.length_holder = holder;
    array.length_offset = arg.count_field.offset;
    Add(array);
    if (arg.direction == kOut) AddOutputMember(holder, arg.count_field.offset, 4);
  }

  const Syscall& row_;
  const Call& call_;
  Access& access_;
  const uint64_t send_limit_;
  PlanSummary summary_;
  uint8_t arg_ = 0;
  uint16_t least_result_ = 0;
  bool has_indirect_count_ = false;
};

// Fills `access.regions()` with the plan of `call`. If that sends one message from memory, or has
// an array that the kernel bounds, the plan has at most `send_limit` bytes of it.
template <typename Access>
PlanSummary MakePlan(const Syscall& row, const Call& call, Access& access,
                     uint64_t send_limit = kNoSendLimit) {
  const bool has_limit =
      send_limit != kNoSendLimit &&
      ((row.payload == Payload::kMemory && !SendsSeveral(row)) || row.bound != Bound::kNone);
  return Planner<Access>(row, call, access, has_limit ? send_limit : kNoSendLimit).Run();
}

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_PLAN_H_
