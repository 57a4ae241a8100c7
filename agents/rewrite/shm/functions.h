// Finds libc's bulk functions, such as memcpy and strlen, in an ELF file.

#ifndef MVX_AGENTS_REWRITE_SHM_FUNCTIONS_H_
#define MVX_AGENTS_REWRITE_SHM_FUNCTIONS_H_

#include <cstdint>
#include <vector>

#include "proto/access.h"

namespace mvx {

struct BulkFunction {
  AccessOrigin function = AccessOrigin::kMemmove;
  // The function's address in the file or, if `indirect`, that of a word that points at it.
  uint64_t address = 0;
  bool indirect = false;
};

// glibc chooses among several nameless implementations of each as it starts, and calls them through
// words of its own. A plain function counts only if the file `is_libc`: a program's function of the
// same name may do anything.
std::vector<BulkFunction> FindBulkFunctions(int fd, bool is_libc);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_SHM_FUNCTIONS_H_
