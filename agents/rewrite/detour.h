// Chooses the instructions that a patch displaces, and writes the jump that replaces them. Patches
// for calls, for parallel threads and for shared memory differ only in what their trampolines do.
//
// A jump takes five bytes, so it replaces a *window* of whole instructions around the site, which
// the trampoline repeats. Nothing may jump into those five bytes. The window's other bytes become
// traps, and a monitor *redirects* a thread that meets one to the same place in the trampoline. A
// site without such a window becomes a trap itself, which is slow and always possible.

#ifndef MVX_AGENTS_REWRITE_DETOUR_H_
#define MVX_AGENTS_REWRITE_DETOUR_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agents/rewrite/assembler.h"
#include "agents/rewrite/elf_code.h"
#include "agents/rewrite/instruction.h"

namespace mvx {

// hlt, which faults with SIGSEGV and SI_KERNEL.
inline constexpr char kTrapByte = '\xf4';
// The first byte of a jump with a 32-bit distance.
inline constexpr char kJumpByte = '\xe9';

// Every address that a jump or call with a 32-bit distance may name. It takes the code as mere
// bytes, so it is quick and errs on the safe side.
class FarTargets {
 public:
  explicit FarTargets(const ElfCode& code);
  bool Contains(uint64_t address) const;

 private:
  std::vector<uint64_t> targets_;
};

struct Window {
  std::vector<Instruction> instructions;
  // There is no room for a jump, so the site becomes a trap.
  bool traps = false;
};

struct DetourSite {
  // The site's index in the function's instructions.
  size_t index = 0;
  // The window has to begin with the site, as that of a function's entry does.
  bool leads = false;
};

// Windows that do not overlap and cover `sites`, which are sorted. A site's flow is not kFixed.
std::vector<Window> ChooseWindows(std::span<const Instruction> function,
                                  std::span<const DetourSite> sites, const FarTargets& far_targets);

struct Detour {
  // What replaces the window's bytes, or the first of them.
  std::string bytes;
  // The address of each trap, and that of the same instruction in the trampoline.
  std::vector<std::pair<uint64_t, uint64_t>> redirects;
};

// Appends the window's trampoline. `emit` appends the code for one instruction; for most that is
// Assembler::Move. The bytes are empty if the trampoline is out of reach.
Detour WriteDetour(const Window& window, Assembler& trampolines,
                   const std::function<void(const Instruction&)>& emit);

// How many bytes before a site PatchSite should be given.
inline constexpr size_t kPatchContext = 96;
inline constexpr size_t kMaxTrampolineSize = 192;

struct SitePatch {
  uint64_t address = 0;
  std::string jump;
  std::string trampoline;
  // If `jump` is a short one: the padding that it leads to, and the long jump for there.
  uint64_t relay_address = 0;
  std::string relay = {};
};
// How many bytes after a site a short jump can reach.
inline constexpr size_t kRelayContext = 128;

// Leads a `syscall` site to the agent. The instruction is too short for a jump, so the patch
// replaces one longer instruction shortly before it. The trampoline repeats all from there on and
// enters the agent, which returns to just after the site. Every other instruction stays as it is.
// So a jump into the middle still works, and signal handlers and unwinders only ever see the
// program's own addresses.
//
// `code` ends with the `syscall` instruction at `site`. Empty if the site cannot be patched safely,
// or is too far from `trampoline_address`. With `is_function`, `code` begins with a known
// instruction.
//
// Go's calls have no long instruction before them. Given the code `after` the site, the patch then
// replaces the last short one, and goes by way of the int3 padding that follows the function.
std::optional<SitePatch> PatchSite(std::string_view code, uint64_t site,
                                   uint64_t trampoline_address, bool is_function = false,
                                   std::string_view after = {});

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_DETOUR_H_
