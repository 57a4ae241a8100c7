// Seccomp filters, evaluated as the kernel would. A program's own cannot be installed for real: it
// would outrank mvx's, and also judge the calls of the agent and the monitor.

#ifndef MVX_KERNEL_SECCOMP_CHAIN_H_
#define MVX_KERNEL_SECCOMP_CHAIN_H_

#include <linux/filter.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "kernel/syscalls/table.h"

namespace mvx {

// The filters that a thread has installed, the last one first. Threads share what they inherit.
class SeccompChain {
 public:
  using Program = std::vector<sock_filter>;

  // Whether the kernel would take it.
  static bool IsValid(const Program& program);
  // What SECCOMP_MODE_STRICT allows. It answers all else with SECCOMP_RET_KILL_THREAD.
  static Program Strict();

  // `program` must be valid. `earlier` may be null.
  SeccompChain(Program program, std::shared_ptr<const SeccompChain> earlier);

  // The SECCOMP_RET_ value for a call whose instruction ends at `site`.
  uint32_t Verdict(const Call& call, uint64_t site) const;
  // Whether it allows the call whatever its arguments are.
  bool AlwaysAllows(uint32_t number) const;
  // Whether `other`, which may be null, is this chain or an earlier state of it.
  bool Extends(const SeccompChain* other) const;
  // Whether the kernel would still take a program of that many instructions.
  bool HasRoomFor(size_t count) const;

 private:
  Program program_;
  std::shared_ptr<const SeccompChain> earlier_;
  size_t cost_;
};

}  // namespace mvx

#endif  // MVX_KERNEL_SECCOMP_CHAIN_H_
