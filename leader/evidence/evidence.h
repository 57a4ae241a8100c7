#ifndef MVX_LEADER_EVIDENCE_EVIDENCE_H_
#define MVX_LEADER_EVIDENCE_EVIDENCE_H_

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "leader/evidence/folder.h"
#include "leader/task/feature.h"
#include "monitor/explain/core_file.h"
#include "monitor/monitor.h"

namespace mvx {

// Saves a report and the cores of both variants for each divergence. Whatever goes wrong here is
// logged, and changes nothing for the run.
class Evidence : public Feature {
 public:
  struct Parts {
    const EvidenceFolder& folder;
    Monitor& monitor;
    // The report of the run so far, and what says which run that is.
    std::function<Report()> report;
    const Report& identity;
    // Whether a halt ends the run, so that its exit status is known.
    bool halts_for_good = false;
    // How long a follower may take to begin with its core.
    Clock::duration patience = {};
  };

  explicit Evidence(Parts parts) : parts_(std::move(parts)) {}

  void Describe(wire::Hello& hello) const override { hello.set_wants_core(true); }
  void OnFinding(const std::shared_ptr<Finding>& finding) override;
  void Serve() override;
  void OnHalt(const RunBoundary& /*boundary*/) override { Serve(); }
  void OnEnd(const Report& report) override;

 private:
  struct Incident {
    std::string PathOf(const std::string& name) const {
      return finding->divergence.evidence() + "/" + name;
    }

    std::shared_ptr<Finding> finding;
    bool wants_leaders_core = true;
    bool wants_report = true;
    // While the follower's core is coming. Each piece buys it more time.
    std::optional<CoreFile> core;
    Clock::time_point deadline;
  };

  absl::Status WriteLeadersCore(const Incident& incident) const;
  absl::Status FetchCore(Incident& incident) const;
  absl::Status WriteReport(const Incident& incident) const;
  void Advance(Incident& incident) const;

  const Parts parts_;
  std::list<Incident> incidents_;
  std::shared_ptr<Finding> latest_;
  std::optional<Report> final_report_;
};

}  // namespace mvx

#endif  // MVX_LEADER_EVIDENCE_EVIDENCE_H_
