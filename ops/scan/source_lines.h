#ifndef MVX_OPS_SCAN_SOURCE_LINES_H_
#define MVX_OPS_SCAN_SOURCE_LINES_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace mvx {

// "FILE:LINE" for those of an ELF file's own `addresses` that its debug information covers. That
// may be in the file, or in /usr/lib/debug under its build id.
std::map<uint64_t, std::string> FindSourceLines(int fd, const std::set<uint64_t>& addresses);

}  // namespace mvx

#endif  // MVX_OPS_SCAN_SOURCE_LINES_H_
