// Some library functions mix addresses into a seed, and so give each variant a result of its own.
// Each known one is changed in all variants to draw on something that the leader replicates.

#ifndef MVX_AGENTS_REWRITE_ADDRESS_SEEDS_H_
#define MVX_AGENTS_REWRITE_ADDRESS_SEEDS_H_

#include <vector>

#include "agents/rewrite/code_fixes.h"

namespace mvx {

// The changes for an ELF file. Without `data_moves` only addresses of code differ between variants,
// and the functions that use no others stay as they are.
std::vector<CodeFix> FindAddressSeeds(int fd, bool data_moves);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_ADDRESS_SEEDS_H_
