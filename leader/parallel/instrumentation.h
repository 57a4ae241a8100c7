// Leads the synchronising sites of mapped code to the sync agent.

#ifndef MVX_LEADER_PARALLEL_INSTRUMENTATION_H_
#define MVX_LEADER_PARALLEL_INSTRUMENTATION_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "leader/patching/patcher.h"
#include "leader/report/ledger.h"
#include "proto/wire.pb.h"

namespace mvx {

struct SyncSites;

// What has been instrumented in one address space. A fork copies it.
struct SyncCoverage {
  // The functions of libc have been found.
  bool has_libc = false;
};

class Instrumenter {
 public:
  // `enabled` says that the run's threads are parallel. Otherwise the instrumenter does nothing.
  Instrumenter(bool enabled, RunLedger& ledger) : enabled_(enabled), ledger_(ledger) {}

  // Patches what `mapping` has just mapped, before any thread can run it. Returns what has to be
  // announced to the followers.
  std::optional<wire::Patch> Instrument(Task& task, Trampolines& trampolines,
                                        SyncCoverage& coverage, const wire::Mapping& mapping);

  // A thread is being created. Warns if its process has no libc that mvx can order.
  void CheckForLibc(const SyncCoverage& coverage);

 private:
  std::shared_ptr<const SyncSites> SitesOf(Task& task, const wire::File& file);

  const bool enabled_;
  RunLedger& ledger_;
  // The sites of each file, by its hash.
  std::map<std::string, std::shared_ptr<const SyncSites>> known_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARALLEL_INSTRUMENTATION_H_
