#include "monitor/variant.h"

#include "agents/embedded.h"
#include "base/status.h"

namespace mvx {

absl::Status Variant::Place(const Layout& layout, uint64_t agent_offset) {
  layout_ = layout;
  zone_.agent = layout.reserved().start + agent_offset;
  MVX_ASSIGN_OR_RETURN(agent_file_, ReadOnlyMemoryFile("mvx-agent", AgentCode()));
  return absl::OkStatus();
}

FilterRules Variant::AgentSites() const {
  return {.call_site = zone_.agent + AgentOffsets().call + kSyscallInstructionSize,
          .futex_site = zone_.agent + AgentOffsets().futex + kSyscallInstructionSize};
}

}  // namespace mvx
