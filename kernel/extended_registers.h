// A thread's floating-point and vector registers, in a form that suits any host. Processors put the
// same registers at different places of the area that Tracee::ExtendedRegisters returns.

#ifndef MVX_KERNEL_EXTENDED_REGISTERS_H_
#define MVX_KERNEL_EXTENDED_REGISTERS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace mvx {

// By the number of the XSAVE component, where 0 stands for the x87 and SSE registers. Components
// that are in their initial state are left out.
using RegisterComponents = std::map<uint32_t, std::string>;

RegisterComponents SplitRegisters(std::string_view area);
// Returns this host's `area` with `components` in place of what it held. Those that this processor
// lacks are dropped: no variant was offered them.
std::string MergeRegisters(std::string area, const RegisterComponents& components);

}  // namespace mvx

#endif  // MVX_KERNEL_EXTENDED_REGISTERS_H_
