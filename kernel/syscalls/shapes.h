// The layouts and the kinds of row that several families share.

#ifndef MVX_KERNEL_SYSCALLS_SHAPES_H_
#define MVX_KERNEL_SYSCALLS_SHAPES_H_

#include "kernel/syscalls/row.h"

namespace mvx {

// These are as the x86-64 kernel sees them. Sizes are spelled out, since libc's types of the same
// name can be larger: its sigset_t has 128 bytes.
namespace shape {

inline constexpr Shape kInt = Bytes(4);
inline constexpr Shape kLong = Bytes(8);
inline constexpr Shape kTimespec = Bytes(16);
inline constexpr Shape kTimeval = Bytes(16);
inline constexpr Shape kSignalSet = Bytes(8);
inline constexpr Shape kRusage = Bytes(144);

// The number, error and code; the sender's pid and uid; the value.
inline constexpr Shape kSiginfo = Struct(128, Member(0, 12), Member(16, 8), SigvalMember(24));

// The value; the signal and the method. The union that follows is residue unless the method is
// SIGEV_THREAD_ID.
inline constexpr Shape kSigevent = Struct(64, SigvalMember(0), Member(8, 8));

}  // namespace shape

// A call that only asks about the process or the host.
constexpr Syscall Query(int number, const char* name) {
  return Syscall(number, name).RelaxedFrom(Level::kBase);
}

// A call that only looks at a file.
constexpr Syscall FileQuery(int number, const char* name) {
  return Syscall(number, name).RelaxedFrom(Level::kNonsocketRo);
}

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_SHAPES_H_
