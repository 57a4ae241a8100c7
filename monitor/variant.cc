#include "monitor/variant.h"

#include "agents/embedded.h"

namespace mvx {

absl::Status Variant::Place(const Layout& layout, uint64_t agent_offset) {
  layout_ = layout;
  zone_.agent = layout.reserved().start + agent_offset;
  absl::StatusOr<UniqueFd> file = ReadOnlyMemoryFile("mvx-agent", AgentCode());
  if (!file.ok()) return file.status();
  agent_file_ = *std::move(file);
  return absl::OkStatus();
}

FilterRules Variant::AgentSites() const {
  return {.call_site = zone_.agent + AgentOffsets().call + kSyscallInstructionSize,
          .futex_site = zone_.agent + AgentOffsets().futex + kSyscallInstructionSize};
}

}  // namespace mvx
