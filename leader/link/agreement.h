#ifndef MVX_LEADER_LINK_AGREEMENT_H_
#define MVX_LEADER_LINK_AGREEMENT_H_

#include <string>

#include "absl/status/status.h"
#include "kernel/cpu.h"
#include "proto/wire.pb.h"

namespace mvx {

// What all hosts can do. Variants are offered only the processor features that all have.
struct Agreement {
  // Before the program starts: gives up what the follower at `address` lacks.
  absl::Status Include(const std::string& address, const wire::Welcome& welcome);
  // Afterwards: fails, with cause and remedy, unless a joiner can do all of it.
  absl::Status Admits(const wire::Welcome& welcome) const;

  CpuModel cpu;
  bool faults_on_cpuid = false;
  bool takes_send_limits = true;
  bool takes_repeats = true;
  bool takes_revisions = true;
};

// Fails, with cause and remedy, if the follower speaks another version of the protocol.
absl::Status CheckVersion(const wire::Welcome& welcome);

// The same for a follower whose message no leader would expect.
absl::Status Nonsense();

}  // namespace mvx

#endif  // MVX_LEADER_LINK_AGREEMENT_H_
