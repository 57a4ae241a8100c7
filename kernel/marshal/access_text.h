// Accesses to external shared memory as text, for reports and transcripts.

#ifndef MVX_KERNEL_MARSHAL_ACCESS_TEXT_H_
#define MVX_KERNEL_MARSHAL_ACCESS_TEXT_H_

#include <string>
#include <string_view>

namespace mvx {

// Such as `memmove writes 3 bytes at 0x7f3c5a1e2040: "abc"`. All text is escaped.
std::string FormatAccess(std::string_view record);

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_ACCESS_TEXT_H_
