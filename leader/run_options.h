#ifndef MVX_LEADER_RUN_OPTIONS_H_
#define MVX_LEADER_RUN_OPTIONS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernel/syscalls/row.h"
#include "leader/link/options.h"
#include "leader/report/report.h"
#include "monitor/settings.h"

namespace mvx {

class RunStats;

struct RunOptions {
  // The file to execute, and its arguments from argv[0] on.
  std::string path;
  std::vector<std::string> arguments;
  // The descriptors that the caller passed to mvx. The program gets these and no others.
  std::vector<int> inherited_descriptors;
  Level policy = Level::kSocketRw;
  Outputs outputs = Outputs::kHeld;
  Diversity diversity = Diversity::kCode;
  Threads threads = Threads::kSerial;
  double temporal_exemption = 0;
  LinkOptions link;

  bool shm_pointers = false;
  // Patterns for the names of segments.
  std::vector<std::string> shm_internal;
  std::string shm_profile;

  // The functions in which followers run, if not in all.
  std::vector<std::string> partial;
  std::vector<std::string> partial_trust;
  std::string partial_learn;
  std::string partial_profile;
  // Null unless asked for. It outlives the run.
  RunStats* stats = nullptr;
};

// Records the signal mask and dispositions that the caller gave mvx, for the program to inherit.
// Call it first in main.
void RememberCallerSignals();

// Runs the program to its end under `followers`, telling the operator of all that goes wrong.
// Reaps every child of this process that ends meanwhile.
Report RunLeader(const RunOptions& options, std::vector<FollowerLink> followers);

}  // namespace mvx

#endif  // MVX_LEADER_RUN_OPTIONS_H_
