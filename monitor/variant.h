#ifndef MVX_MONITOR_VARIANT_H_
#define MVX_MONITOR_VARIANT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/unique_fd.h"
#include "kernel/call_filter.h"
#include "kernel/escort.h"
#include "kernel/layout.h"
#include "monitor/bell.h"
#include "monitor/memory/address_space.h"
#include "monitor/memory/file_table.h"

namespace mvx {

// What all threads of one variant have in common: where it lies, and the files that it maps.
class Variant {
 public:
  explicit Variant(std::unique_ptr<Bell> bell) : bell_(std::move(bell)) {}

  Bell& bell() const { return *bell_; }
  const Layout& layout() const { return layout_; }
  bool leads() const { return leads_; }
  const Zone& zone() const { return zone_; }
  int agent_file() const { return agent_file_.get(); }
  FileTable& files() { return files_; }
  // For a new address space. Only from where this variant's data begins is the map unsteady.
  MemoryMap NewMap() const {
    return MemoryMap(files_,
                     {layout_.FromLeader(LeaderAddress(kLeaderData.start)), kAllMemory.end});
  }
  Escort& escort() { return escort_; }

  // Ends the run, because mvx cannot do its job. The first reason counts.
  void Fail(const std::string& reason) {
    if (!failure_) failure_ = reason;
  }
  const std::optional<std::string>& failure() const { return failure_; }

  // While one of these exists, an unknown tracee may be the child of a call in progress. Else it
  // is one whose parent was killed in that call, and it is killed too.
  class ExpectedChild {
   public:
    explicit ExpectedChild(Variant& variant) : variant_(variant) { ++variant_.expected_children_; }
    ~ExpectedChild() { --variant_.expected_children_; }

   private:
    Variant& variant_;
  };

 protected:
  // Decides where the variant lies. Only a leader's agent has a policy.
  absl::Status Place(const Layout& layout, uint64_t agent_offset, SealedPolicy policy = {});
  // The parts of the seccomp filter's rules that follow from that.
  FilterRules AgentSites() const;
  bool expects_child() const { return expected_children_ > 0; }

 private:
  std::unique_ptr<Bell> bell_;
  Layout layout_;
  bool leads_ = false;
  Zone zone_;
  UniqueFd agent_file_;
  FileTable files_;
  Escort escort_;
  std::optional<std::string> failure_;
  int expected_children_ = 0;
};

}  // namespace mvx

#endif  // MVX_MONITOR_VARIANT_H_
