// Plain loads and stores that belong to atomic instructions.
//
// Atomic loads and stores compile to plain moves, which look like any other. But most stand beside
// a read-modify-write of the same variable: the fast path of a shared_ptr or a future, the test of
// a spin lock. So a move counts if it names the same memory as such an instruction in its function.
// A wrong guess only costs time.

#ifndef MVX_AGENTS_REWRITE_SYNC_COMPANIONS_H_
#define MVX_AGENTS_REWRITE_SYNC_COMPANIONS_H_

#include <cstddef>
#include <map>
#include <set>
#include <span>

#include "agents/rewrite/instruction.h"

namespace mvx {

// Whether `instruction` is lock-prefixed or an xchg, and can synchronise threads.
bool IsAtomic(const Instruction& instruction);

// What one file's functions have in common.
struct CompanionClues {
  // The end of each global that an atomic instruction names or that keeps the time, by its address.
  std::map<uint64_t, uint64_t> globals;
  // The file uses libstdc++'s futures, whose state is loaded and then masked with kFutureMask.
  bool has_futures = false;

  bool IsGlobal(uint64_t address, uint64_t size) const;
};
inline constexpr uint32_t kFutureMask = 0x7fff'ffff;

// Returns the companions' indices in `function`, and adds the globals that it finds to `clues`.
std::set<size_t> FindCompanions(std::span<const Instruction> function, CompanionClues& clues);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_SYNC_COMPANIONS_H_
