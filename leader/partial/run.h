// What a partial run knows for all its processes: the gates, the modules and the profile.

#ifndef MVX_LEADER_PARTIAL_RUN_H_
#define MVX_LEADER_PARTIAL_RUN_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "leader/partial/function_name.h"
#include "leader/partial/module.h"
#include "leader/partial/profile.h"
#include "leader/run_options.h"
#include "monitor/memory/file_table.h"

namespace mvx {

// What happens at a place in the code.
enum class Site : uint8_t {
  // The first instruction of a function.
  kGate,
  kTrusted,
  kLongjmp,
  kChoosesLandingPad,
  // The marks of mvx.h.
  kEnterMark,
  kExitMark,
  kTrustMark,
  kDistrustMark,
  kDeclareMark,
};

inline bool IsMark(Site site) { return site >= Site::kEnterMark; }

class PartialRun {
 public:
  struct Known {
    std::unique_ptr<Module> module;
    std::map<uint64_t, Site> sites;
    bool has_gates = false;
  };

  static bool IsWanted(const RunOptions& options);
  static absl::StatusOr<std::unique_ptr<PartialRun>> Create(const RunOptions& options);

  // Null if the file is no module. Fails if the gates or the profile do not fit it.
  absl::StatusOr<const Known*> Load(const MappedFile& file);
  // The first program is about to start, with its libraries loaded.
  absl::Status CheckGates();
  // The program has ended and was verified.
  absl::Status Finish(uint64_t entries) const;

  Profile& profile() { return profile_; }
  bool learns() const { return !options_.partial_learn.empty(); }
  // Whether a module that is not loaded yet may bring gates.
  bool names_modules() const;

 private:
  struct Function {
    FunctionName name;
    Site site = Site::kGate;
    bool found = false;
    // The program's name, if the program has the function. A library's namesake is then not meant.
    std::string home = {};
  };

  explicit PartialRun(const RunOptions& options) : options_(options) {}
  absl::Status AddFunctions(const std::vector<std::string>& names, Site site);
  absl::Status ReadProfile();
  absl::Status FindSites(Known& known);
  absl::Status CheckProfile(const Known& known) const;
  bool IsNamed(const FunctionName& name, const Module& module) const;

  const RunOptions& options_;
  std::vector<Function> functions_;
  bool wants_marks_ = false;
  bool found_marks_ = false;
  bool checked_ = false;
  Profile profile_;
  // The files that have been loaded, by hash and name.
  std::map<std::string, Known> modules_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_RUN_H_
