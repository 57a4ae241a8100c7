#include "monitor/variant.h"

#include <string>

#include "agents/embedded.h"
#include "base/status.h"

namespace mvx {

absl::Status Variant::Place(const Layout& layout, uint64_t agent_offset, SealedPolicy policy) {
  layout_ = layout;
  zone_.agent = layout.reserved().start + agent_offset;
  leads_ = policy.leads;
  if (leads_) policy.permits = zone_.process_page();
  static_assert(SealedPolicy::kOffset + sizeof policy <= kShmHeaderOffset);
  std::string code(AgentCode());
  if (code.size() < kShmHeaderOffset) return absl::DataLossError("the agent is damaged");
  Store(&code[SealedPolicy::kOffset], policy);
  MVX_ASSIGN_OR_RETURN(agent_file_, ReadOnlyMemoryFile("mvx-agent", code));
  return absl::OkStatus();
}

FilterRules Variant::AgentSites() const {
  return {.call_site = zone_.agent + AgentOffsets().call + kSyscallInstructionSize,
          .futex_site = zone_.agent + AgentOffsets().futex + kSyscallInstructionSize};
}

}  // namespace mvx
