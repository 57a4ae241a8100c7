// Leads the synchronising sites of mapped code to the sync agent.

#ifndef MVX_LEADER_PARALLEL_INSTRUMENTATION_H_
#define MVX_LEADER_PARALLEL_INSTRUMENTATION_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "proto/wire.pb.h"

namespace mvx {

class LeaderTask;
struct SyncSites;

class Instrumenter {
 public:
  // Patches what `mapping` has just mapped, before any thread can run it. Empty if there is nothing
  // to patch, as in the serial mode.
  std::optional<wire::Patch> Instrument(LeaderTask& task, const wire::Mapping& mapping);

 private:
  std::shared_ptr<const SyncSites> SitesOf(LeaderTask& task, const wire::File& file);

  // By the file's hash.
  std::map<std::string, std::shared_ptr<const SyncSites>> known_;
};

// A thread is being created. Warns if its process has no libc that mvx can order.
void CheckForLibc(LeaderTask& task);

}  // namespace mvx

#endif  // MVX_LEADER_PARALLEL_INSTRUMENTATION_H_
