// Reading records back, and showing them in the manner of strace. Records may come from a variant
// or a peer, so nothing here trusts them.

#ifndef MVX_KERNEL_MARSHAL_TEXT_H_
#define MVX_KERNEL_MARSHAL_TEXT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/syscalls/table.h"
#include "proto/record.h"

namespace mvx {

struct Blob {
  BlobHeader header;
  std::string_view stored;

  // The data, or as much of its beginning as the record has.
  std::string_view known() const {
    return header.encoding == BlobHeader::kWhole ? stored
                                                 : stored.substr(0, BlobHeader::kPrefixSize);
  }
  // Whether `bytes`, which have the data's size, have its digest, if the record has one.
  bool HasDigestOf(std::string_view bytes) const;
};

// Views into an entry record.
struct ParsedEntry {
  uint8_t flags = 0;
  size_t arg_count = 0;
  Call call;
  const Syscall* row = nullptr;
  std::vector<Blob> blobs;
};

std::optional<ParsedEntry> ParseEntry(std::string_view record);

// Calls through the 32-bit interface get numbers of their own.
inline constexpr uint64_t kForeignCallBit = uint64_t{1} << 32;

// Such as "write", or "syscall_999".
std::string CallName(uint64_t number);

// Such as `write(1, "hello\n", 6)` for an entry, and `= 6` for a result. Always printable ASCII.
std::string FormatRecord(std::string_view record);

// In quotes, escaped, and with "..." behind if `bytes` is not `whole` or longer than `limit`.
std::string Quote(std::string_view bytes, size_t limit, bool whole = true);

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_TEXT_H_
