// The agent and the vDSO, as data that monitors map into variants.

#ifndef MVX_AGENTS_EMBEDDED_H_
#define MVX_AGENTS_EMBEDDED_H_

#include <elf.h>

#include <string>
#include <string_view>
#include <utility>

#include "agents/abi/shared.h"
#include "agents/abi/shm/shared.h"
#include "proto/record.h"

// Defined in embedded.S.
extern "C" const char mvx_agent_start[], mvx_agent_end[], mvx_vdso_start[], mvx_vdso_end[];

namespace mvx {

// While one of these exists, this process's variant runs `code` in place of the agent that is built
// in. A follower that joins a run needs that.
class BorrowedAgent {
 public:
  explicit BorrowedAgent(std::string code) : code_(std::move(code)) { in_use = code_; }
  BorrowedAgent(const BorrowedAgent&) = delete;
  BorrowedAgent& operator=(const BorrowedAgent&) = delete;
  ~BorrowedAgent() { in_use = {}; }

  static inline std::string_view in_use;

 private:
  const std::string code_;
};

// Position-independent code that begins with its AgentHeader.
inline std::string_view AgentCode() {
  return BorrowedAgent::in_use.empty() ? std::string_view(mvx_agent_start, mvx_agent_end)
                                       : BorrowedAgent::in_use;
}
inline AgentHeader AgentOffsets() { return Load<AgentHeader>(AgentCode().data()); }
inline ShmHeader ShmOffsets() { return Load<ShmHeader>(AgentCode().data() + kShmHeaderOffset); }

// An ELF file that is ready to use when mapped whole.
inline std::string_view VdsoImage() { return {mvx_vdso_start, mvx_vdso_end}; }
// The offset in the vDSO of the sync agent's wrapper of functions.
inline uint64_t SectionWrapperOffset() { return Load<Elf64_Ehdr>(mvx_vdso_start).e_entry; }

}  // namespace mvx

#endif  // MVX_AGENTS_EMBEDDED_H_
