// Globals in which a program keeps the time.
//
// One thread reads the clock now and then, and the others read its global without a lock, as in
// memcached. That is a data race, but a common one that is easy to see: the store follows the call.

#ifndef MVX_AGENTS_REWRITE_SYNC_CACHED_CLOCKS_H_
#define MVX_AGENTS_REWRITE_SYNC_CACHED_CLOCKS_H_

#include <vector>

#include "agents/rewrite/elf_code.h"

namespace mvx {

std::vector<Range> FindCachedClocks(const ElfCode& code);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_SYNC_CACHED_CLOCKS_H_
