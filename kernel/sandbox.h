// Where a follower's variant lives: no file system, no network and no privileges. Seccomp is the
// wall, since the monitor makes none of the variant's calls to the outside. Namespaces are a second
// one, where the host allows them.

#ifndef MVX_KERNEL_SANDBOX_H_
#define MVX_KERNEL_SANDBOX_H_

#include <linux/filter.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

// The variant's descriptor for the stub: an executable that holds nothing but one `syscall`
// instruction. A follower executes it wherever the leader executes a program, and then builds the
// leader's address space in its place.
inline constexpr int kStubDescriptor = 0;

// Starts a traced child in the sandbox. Its first call that stops is the one that executes the
// stub, which is loaded at `stub_address`.
absl::StatusOr<pid_t> StartSandbox(uint64_t stub_address,
                                   const std::vector<sock_filter>& call_filter);

}  // namespace mvx

#endif  // MVX_KERNEL_SANDBOX_H_
