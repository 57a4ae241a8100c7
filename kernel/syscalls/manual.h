#ifndef MVX_KERNEL_SYSCALLS_MANUAL_H_
#define MVX_KERNEL_SYSCALLS_MANUAL_H_

#include <string>

namespace mvx {

// The text of docs/syscalls.md, made from the table.
std::string SyscallManual();

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_MANUAL_H_
