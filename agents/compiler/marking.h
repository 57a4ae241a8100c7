// The pass that mvx-cc runs over GCC's assembly. On x86 an atomic load or store is a plain move,
// which nothing in a binary tells from any other. Under -dP, GCC precedes each instruction with its
// own description of it, and that does.

#ifndef MVX_AGENTS_COMPILER_MARKING_H_
#define MVX_AGENTS_COMPILER_MARKING_H_

#include <string>
#include <string_view>
#include <vector>

namespace mvx {

// The no-op that asks the sync agent to order the instruction behind it.
inline constexpr std::string_view kMarkDirective = "\t.byte 0x0f,0x1f,0x80,0x6d,0x76,0x78,0x61\n";

enum class Accesses : bool { kAtomic, kAtomicAndVolatile };

struct MarkedAssembly {
  // The assembly with marks added, and without GCC's descriptions.
  std::string text;
  // "FILE:LINE: INSTRUCTION" for each access in a form that the agent cannot order.
  std::vector<std::string> unmarked;
};

MarkedAssembly MarkAccesses(std::string_view annotated, Accesses accesses);

}  // namespace mvx

#endif  // MVX_AGENTS_COMPILER_MARKING_H_
