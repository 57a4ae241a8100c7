// What one ELF file does to synchronise, as the parallel thread modes would find it.

#ifndef MVX_OPS_SCAN_FINDINGS_H_
#define MVX_OPS_SCAN_FINDINGS_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace mvx {

struct ScannedSite {
  enum Kind : uint8_t { kAtomic, kCompanion, kMarked, kStretch, kFunction, kRuntime, kUnsupported };

  Kind kind = kAtomic;
  // The address in the file, as objdump shows it.
  uint64_t address = 0;
  bool slow = false;
  // Text that is escaped for printing. `function` and `source` may be empty.
  std::string instruction;
  std::string function;
  std::string source;
};

struct Findings {
  std::string soname;
  bool has_libc = false;
  // The names that the file takes from other files, and those of its own functions.
  std::set<std::string> imports;
  std::set<std::string> definitions;
  // The sites, by rising address.
  std::vector<ScannedSite> sites;

  size_t Count(ScannedSite::Kind kind) const;
};

// Empty if the file is no x86-64 program or library. Without `with_sources` it reads no debug
// information.
std::optional<Findings> Examine(int fd, bool with_sources);

}  // namespace mvx

#endif  // MVX_OPS_SCAN_FINDINGS_H_
