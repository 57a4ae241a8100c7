#ifndef MVX_LEADER_RUN_OPTIONS_H_
#define MVX_LEADER_RUN_OPTIONS_H_

#include <memory>
#include <string>
#include <vector>

#include "kernel/syscalls/row.h"
#include "leader/link/options.h"
#include "monitor/settings.h"

namespace mvx {

class EvidenceFolder;
class Feature;
class RunStats;

struct RunOptions {
  // Names the run on every host.
  std::string name;
  // The file to execute, and its arguments from argv[0] on.
  std::string path;
  std::vector<std::string> arguments;
  // The descriptors that the caller passed to mvx. The program gets these and no others.
  std::vector<int> inherited_descriptors;
  Level policy = Level::kSocketRw;
  Outputs outputs = Outputs::kHeld;
  Diversity diversity = Diversity::kCode;
  bool slides_images = false;
  Threads threads = Threads::kSerial;
  double temporal_exemption = 0;
  LinkOptions link;
  // Patterns for the names of files.
  std::vector<std::string> exempt_files;
  std::vector<std::string> pinned;

  bool shm_pointers = false;
  // Patterns for the names of segments.
  std::vector<std::string> shm_internal;
  std::string shm_profile;

  // The functions in which followers run, if not in all.
  std::vector<std::string> partial;
  std::vector<std::string> partial_trust;
  std::string partial_learn;
  std::string partial_profile;
  // These are null unless asked for, and outlive the run.
  RunStats* stats = nullptr;
  const EvidenceFolder* evidence = nullptr;
  // The features that outlast a restart.
  std::vector<std::shared_ptr<Feature>> features;
  // Says which run this is.
  wire::Report identity;
};

}  // namespace mvx

#endif  // MVX_LEADER_RUN_OPTIONS_H_
