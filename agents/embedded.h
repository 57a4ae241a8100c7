// The agent and the vDSO, as data that monitors map into variants.

#ifndef MVX_AGENTS_EMBEDDED_H_
#define MVX_AGENTS_EMBEDDED_H_

#include <elf.h>

#include <string_view>

#include "agents/abi/shared.h"
#include "agents/abi/shm/shared.h"
#include "proto/record.h"

// Defined in embedded.S.
extern "C" const char mvx_agent_start[], mvx_agent_end[], mvx_vdso_start[], mvx_vdso_end[];

namespace mvx {

// Position-independent code that begins with its AgentHeader.
inline std::string_view AgentCode() { return {mvx_agent_start, mvx_agent_end}; }
inline AgentHeader AgentOffsets() { return Load<AgentHeader>(mvx_agent_start); }
inline ShmHeader ShmOffsets() { return Load<ShmHeader>(mvx_agent_start + kShmHeaderOffset); }

// An ELF file that is ready to use when mapped whole.
inline std::string_view VdsoImage() { return {mvx_vdso_start, mvx_vdso_end}; }
// The offset in the vDSO of the sync agent's wrapper of functions.
inline uint64_t SectionWrapperOffset() { return Load<Elf64_Ehdr>(mvx_vdso_start).e_entry; }

}  // namespace mvx

#endif  // MVX_AGENTS_EMBEDDED_H_
