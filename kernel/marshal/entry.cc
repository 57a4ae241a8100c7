#include "kernel/marshal/entry.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "kernel/marshal/vector_digest.h"
#include "proto/record.h"
namespace mvx {

namespace {

// Up to here data travels whole: that costs little more than a digest, and reports can show it.
constexpr size_t kWholeInAgent = 256;
constexpr size_t kWholeInMonitor = 4096;

size_t Min(size_t a, size_t b) { return a < b ? a : b; }

size_t TextLength(const uint8_t* text, size_t limit) {
  size_t length = 0;
  while (length < limit && text[length] != 0) ++length;
  return length;
}

// Each of these copies what the kernel interprets into `out`, which holds zeros.

void CopyMembers(const Region& region, const Layout& layout, uint8_t* out) {
  const Shape& shape = *region.shape;
  for (size_t at = 0; at < region.size; at += shape.size) {
    for (const Field& field : shape.fields) {
      if (field.kind == Field::kNone || at + field.offset >= region.size) break;
      const uint8_t* from = region.copy + at + field.offset;
      uint8_t* to = out + at + field.offset;
      const size_t size = Min(field.size, region.size - at - field.offset);
      if (field.kind == Field::kAddress && size == 8) {
        Store(to, OnWire(layout.ToLeader(Load<uint64_t>(from))));
      } else if (field.kind == Field::kSigval && size == 8) {
        Store(to, static_cast<uint32_t>(OnWire(layout.ToLeader(Load<uint64_t>(from)))));
      } else if (field.kind == Field::kText) {
        __builtin_memcpy(to, from, TextLength(from, size));
      } else if (field.kind != Field::kCookie) {
        __builtin_memcpy(to, from, field.kind == Field::kSigval ? Min(size, 4) : size);
      }
    }
  }
}

void CopySocketAddress(const Region& region, uint8_t* out) {
  size_t size = region.size;
  const uint16_t family = size >= 2 ? Load<uint16_t>(region.copy) : AF_MAX;
  if (family == AF_INET || family == AF_UNSPEC) size = Min(size, 8);
  if (family == AF_INET6) size = Min(size, 28);
  if (family == AF_NETLINK) size = Min(size, 12);
  if (family == AF_UNIX && size > 2 && region.copy[2] != 0) {
    size = 2 + TextLength(region.copy + 2, size - 2);
  }
  __builtin_memcpy(out, region.copy, size);
  if (family == AF_NETLINK && size >= 4) Store<uint16_t>(out + 2, 0);  // nl_pad
}

void CopyControl(const Region& region, uint8_t* out) {
  for (size_t at = 0; at + sizeof(cmsghdr) <= region.size;) {
    const uint64_t length = Load<uint64_t>(region.copy + at);
    const bool valid = length >= sizeof(cmsghdr) && length <= region.size - at;
    __builtin_memcpy(out + at, region.copy + at, valid ? length : sizeof length);
    if (!valid) return;
    at += CMSG_ALIGN(length);
  }
}

void CopyBits(const Region& region, uint8_t* out) {
  __builtin_memcpy(out, region.copy, region.size);
  if (region.cut_short) return;
  uint8_t* last = out + region.size - 8;
  Store(last, Load<uint64_t>(last) << region.spare_bits >> region.spare_bits);
}

bool IsPlain(const Region& region) {
  return region.form == Region::kText ||
         (region.form == Region::kElements && (region.shape == nullptr || region.shape->plain()));
}

BlobHeader::Encoding EncodingOf(const Region& region, uint8_t flags) {
  if (!(region.direction & kIn) || region.form == Region::kPointers) return BlobHeader::kNoData;
  if (!IsPlain(region) || (flags & RecordHeader::kHeld)) return BlobHeader::kWhole;
  if (flags & RecordHeader::kStrongDigest) {
    return region.size > kWholeInMonitor ? BlobHeader::kStrongDigest : BlobHeader::kWhole;
  }
  return region.size > kWholeInAgent ? BlobHeader::kFastDigest : BlobHeader::kWhole;
}

void WriteWhole(const Region& region, const Layout& layout, uint8_t* out) {
  if (IsPlain(region)) {
    __builtin_memcpy(out, region.copy, region.size);
    return;
  }
  __builtin_memset(out, 0, region.size);
  if (region.form == Region::kSocketAddress) return CopySocketAddress(region, out);
  if (region.form == Region::kControl) return CopyControl(region, out);
  if (region.form == Region::kBits) return CopyBits(region, out);
  CopyMembers(region, layout, out);
}

size_t WriteBlob(const Region& region, const Layout& layout, uint8_t flags, StrongDigest strong,
                 uint8_t* out) {
  const BlobHeader header = {.address = OnWire(layout.ToLeader(region.address)),
                             .size = static_cast<uint32_t>(region.size),
                             .arg = region.arg,
                             .form = region.form,
                             .encoding = EncodingOf(region, flags),
                             .cut_short = region.cut_short};
  Store(out, header);
  out += sizeof header;
  if (header.encoding == BlobHeader::kWhole) {
    WriteWhole(region, layout, out);
  } else if (header.encoding != BlobHeader::kNoData) {
    __builtin_memcpy(out, region.copy, BlobHeader::kPrefixSize);
    out += BlobHeader::kPrefixSize;
    if (header.encoding == BlobHeader::kStrongDigest) {
      strong(region.copy, region.size, out);
    } else {
      WriteFastDigest(region.copy, region.size, out);
    }
  }
  return sizeof header + header.stored_size();
}

// The leader drops a hint that lies in the code windows, so all such hints mean the same. V8 draws
// its hints at random, and one that falls in a variant's window must not count as an address there.
bool IsDroppedHint(const Syscall& row, const Call& call, size_t index) {
  return row.handling == Handling::kMap && index == 0 && kCodeWindows.Contains(call.args[0]) &&
         !(call.args[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE));
}

uint64_t ComparedValue(const Syscall& row, const Call& call, size_t index, const Layout& layout) {
  const Arg& arg = row.args[index];
  const uint64_t value = call.args[index];
  if (arg.kind == Arg::kUnused) return 0;
  if (IsDroppedHint(row, call, index)) return kCodeWindows.start;
  if (arg.is_32_bits()) return static_cast<uint32_t>(value);
  if (arg.kind == Arg::kLong) return value;
  // Beside a null pointer to its length, or a count of zero, a pointer is often left over.
  if (arg.count_arg != kNoArg && arg.header == 0 && call.args[arg.count_arg] == 0) return 0;
  return OnWire(layout.ToLeader(value));
}

}  // namespace

// The vector registers are the program's. The compiler uses none in this file, so they stay as they
// are around the call.
void WriteFastDigest(const uint8_t* bytes, size_t size, uint8_t* digest) {
  uint8_t saved[16][16];
  asm volatile(
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
      "movups %%xmm\\n, 16 * \\n(%0)\n"
      ".endr" ::"r"(saved)
      : "memory");
  WriteDigestWithSse2(bytes, size, digest);
  asm volatile(
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
      "movups 16 * \\n(%0), %%xmm\\n\n"
      ".endr" ::"r"(saved)
      : "memory");
}

size_t EncodeEntry(const Syscall* row, const Call& call, std::span<const Region> plan,
                   const Layout& layout, uint8_t flags, StrongDigest strong, uint8_t* out) {
  RecordHeader header = {.number = static_cast<uint16_t>(call.number), .flags = flags};
  size_t size = sizeof header;
  const auto add_arg = [&](uint64_t value) {
    Store(out + size, value);
    size += sizeof value;
    ++header.arg_count;
  };
  if (row != nullptr) {
    const uint32_t ignored = IgnoredLengths(*row, call);
    for (size_t i = 0; i < row->arg_count; ++i) {
      add_arg(ignored >> i & 1 ? 0 : ComparedValue(*row, call, i, layout));
    }
  } else if (call.number >= kOddNumber) {
    header.number = kOddNumber;
    add_arg(call.number);
  } else if (const std::span<const Syscall> rows = RowsOf(call.number); !rows.empty()) {
    // An unknown command. Of its arguments, only those that select a command have a known meaning.
    for (const Condition& condition : rows.front().conditions) {
      if (condition.arg != kNoArg) add_arg(static_cast<uint32_t>(call.args[condition.arg]));
    }
  }
  for (const Region& region : plan) {
    if (HasBlob(region)) size += WriteBlob(region, layout, flags, strong, out + size);
  }
  header.size = static_cast<uint32_t>(size);
  Store(out, header);
  return size;
}

}  // namespace mvx
