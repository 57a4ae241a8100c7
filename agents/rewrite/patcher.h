// Leads a `syscall` site to the agent.
//
// The instruction is too short for a jump, so the patch replaces one longer instruction shortly
// before it. The trampoline repeats all from there on and enters the agent, which returns to just
// after the site. Every other instruction stays as it is. So a jump into the middle still works,
// and signal handlers and unwinders only ever see the program's own addresses.

#ifndef MVX_AGENTS_REWRITE_PATCHER_H_
#define MVX_AGENTS_REWRITE_PATCHER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mvx {

// How many bytes before a site PatchSite should be given.
inline constexpr size_t kPatchContext = 96;
inline constexpr size_t kMaxTrampolineSize = 192;

struct SitePatch {
  uint64_t address = 0;
  std::string jump;
  std::string trampoline;
};

// `code` ends with the `syscall` instruction at `site`. Empty if the site cannot be patched safely,
// or is too far from `trampoline_address`.
std::optional<SitePatch> PatchSite(std::string_view code, uint64_t site,
                                   uint64_t trampoline_address);

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_PATCHER_H_
