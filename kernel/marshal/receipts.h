#ifndef MVX_KERNEL_MARSHAL_RECEIPTS_H_
#define MVX_KERNEL_MARSHAL_RECEIPTS_H_

#include <string>
#include <string_view>
#include <vector>

#include "kernel/marshal/text.h"

namespace mvx {

// One message that a call has received, or the connection that it has accepted, as views into its
// result record.
struct Receipt {
  std::string Bytes(size_t limit) const;

  // A sockaddr. Empty unless the program has asked for it.
  std::string_view address;
  std::vector<std::string_view> parts;
  size_t size = 0;
};

// None for other calls, and for those that have failed. Neither record is trusted.
std::vector<Receipt> ParseReceipts(const ParsedEntry& entry, std::string_view result);

// What follows the result in a line, such as ` "PING\r\n" from 10.0.0.7:4711`.
std::string FormatReceipts(std::string_view entry, std::string_view result);

// A sockaddr as "10.0.0.7:4711", "[::1]:80", "/a/path" or "@abstract", escaped. Empty if it has no
// name, or is of another family.
std::string SocketAddressText(std::string_view address);

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_RECEIPTS_H_
