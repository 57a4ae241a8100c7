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

// Chooses without knowing the site's function, and so what jumps into it. Returns the straight run
// of instructions that ends at offset `site` of `code`, from the nearest one that is as long as a
// jump. Only that first one may be replaced. Empty if there is no such run.
std::vector<Instruction> ChooseRunUp(std::string_view code, uint64_t address, size_t site);

// The bytes that replace `range`: a jump to `target`, then `filler`. Empty if that is out of reach.
std::string JumpInPlaceOf(Range range, uint64_t target, char filler);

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

}  // namespace mvx

#endif  // MVX_AGENTS_REWRITE_DETOUR_H_
