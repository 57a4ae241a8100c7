// Finds where the code of an ELF file synchronises threads.

#ifndef MVX_AGENTS_REWRITE_SYNC_SITES_H_
#define MVX_AGENTS_REWRITE_SYNC_SITES_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agents/abi/sync/protocol.h"
#include "agents/rewrite/detour.h"
#include "agents/rewrite/elf_code.h"

namespace mvx {

struct SyncSite {
  enum Kind : uint8_t {
    kAtomic,     // A lock-prefixed or xchg instruction.
    kCompanion,  // A plain access to such an instruction's variable.
    kMarked,     // An access that mvx-cc has marked.
    kBeginStretch,
    kEndStretch,
    kFunction,  // The entry of a function that is ordered as a whole.
    kSpinLock,  // The entry of pthread_spin_lock.
    // In an OpenMP runtime: a call of the program's code, and a pause in a counted or other loop.
    kCallback,
    kBoundedSpin,
    kPause,
  };

  Kind kind = kAtomic;
  // For kFunction and kSpinLock. Internal functions have no name.
  SectionKind section = SectionKind::kProcess;
  std::string name = {};
  // For kBoundedSpin: the registers with the count and its limit.
  int8_t counter = kNoRegister;
  int8_t limit = kNoRegister;
  // For an access: it lies in a short loop without calls.
  bool spins = false;
  // There is no room for a jump, so each pass stops in the monitor.
  bool slow = false;
};

// All that one file needs patched. Addresses are the file's own.
struct SyncSites {
  struct Segment {
    uint64_t address = 0;
    Range offsets;
  };

  std::map<uint64_t, SyncSite> sites;
  // Atomic or marked instructions of a form that cannot be ordered.
  std::set<uint64_t> unsupported;
  std::vector<Window> windows;
  std::vector<Segment> segments;
  bool has_libc = false;
};

SyncSites FindSyncSites(const ElfCode& code);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_SYNC_SITES_H_
