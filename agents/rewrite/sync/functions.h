// The functions that are ordered as a whole, by their names.

#ifndef MVX_AGENTS_REWRITE_SYNC_FUNCTIONS_H_
#define MVX_AGENTS_REWRITE_SYNC_FUNCTIONS_H_

#include <cstdint>
#include <map>
#include <string_view>

#include "agents/abi/sync/protocol.h"
#include "agents/rewrite/elf_code.h"

namespace mvx {

struct SyncFunction {
  std::string_view name;
  SectionKind kind = SectionKind::kProcess;
  // The function's atomic instructions touch only what its section covers, so they need no patch.
  bool self_contained = false;
  // The function would spin inside its section, so it is replaced instead.
  bool is_spin_lock = false;
};

// Whether the file has glibc in it, with the symbols to show it.
bool HasLibc(const ElfCode& code);
// Whether the file is an OpenMP runtime, which waits with plain loads and so is all one section.
bool IsRuntime(const ElfCode& code);

// Returns the functions by their addresses.
std::map<uint64_t, SyncFunction> FindSyncFunctions(const ElfCode& code);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_SYNC_FUNCTIONS_H_
