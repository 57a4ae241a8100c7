#include "leader/partial/run.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace mvx {

namespace {

constexpr char kMarkedGates[] = "mvx_enter";

constexpr std::pair<char, Site> kMarkLetters[] = {{'[', Site::kEnterMark},
                                                  {']', Site::kExitMark},
                                                  {'(', Site::kTrustMark},
                                                  {')', Site::kDistrustMark},
                                                  {'p', Site::kDeclareMark}};

// The ways to leave a function without returning from it.
constexpr std::pair<std::string_view, Site> kUnwinders[] = {
    {"longjmp", Site::kLongjmp},
    {"_longjmp", Site::kLongjmp},
    {"siglongjmp", Site::kLongjmp},
    {"__longjmp_chk", Site::kLongjmp},
    {"_Unwind_SetIP", Site::kChoosesLandingPad}};

absl::Status CheckCombination(const RunOptions& options) {
  if (options.diversity == Diversity::kFull) {
    return absl::InvalidArgumentError(
        "--partial cannot be combined with --diversity full: migration copies the heap and the "
        "stack, and cannot tell their addresses from data.\nUse --diversity code.");
  }
  if (options.threads != Threads::kSerial) {
    return absl::InvalidArgumentError(
        "--partial cannot be combined with a parallel --threads mode: inside gates one thread runs "
        "at a time.\nLeave --threads out. Outside gates, threads run in parallel anyway.");
  }
  if (options.shm_pointers || !options.shm_internal.empty() || !options.shm_profile.empty()) {
    return absl::InvalidArgumentError(
        "--partial cannot be combined with the --shm flags: the leader alone uses shared segments, "
        "without replication.\nLeave those flags out.");
  }
  return absl::OkStatus();
}

// Replaces the file at `path` in one step, or with no `text` only tries whether it could.
absl::Status WriteProfile(const std::string& path, const std::string* text) {
  std::error_code ignored;
  const std::string target = std::filesystem::weakly_canonical(path, ignored);
  std::string draft = target + ".XXXXXX";
  absl::Status status;
  if (std::filesystem::exists(path, ignored) && !std::filesystem::is_regular_file(path, ignored)) {
    status = absl::InvalidArgumentError("it is not a regular file");
  } else if (!MayReplace(path, Profile::kMagic)) {
    status = absl::InvalidArgumentError("that file holds something else");
  } else if (const UniqueFd file(mkostemp(draft.data(), O_CLOEXEC)); !file.valid()) {
    status = ErrnoError("create");
  } else {
    if (text != nullptr) status = WriteAll(file.get(), *text);
    if (text != nullptr && status.ok() &&
        (fchmod(file.get(), 0644) != 0 || fsync(file.get()) != 0 ||
         rename(draft.c_str(), target.c_str()) != 0)) {
      status = ErrnoError("save");
    }
    unlink(draft.c_str());
  }
  if (status.ok()) return status;
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write the profile ", Escape(path), ": ", status.message(),
                   ".\nGive --partial-learn a file in a folder that this user can write to."));
}

}  // namespace

bool PartialRun::IsWanted(const RunOptions& options) {
  return !options.partial.empty() || !options.partial_trust.empty() ||
         !options.partial_learn.empty() || !options.partial_profile.empty();
}

absl::StatusOr<std::unique_ptr<PartialRun>> PartialRun::Create(const RunOptions& options) {
  std::unique_ptr<PartialRun> run(new PartialRun(options));
  run->wants_marks_ = options.partial.empty();
  MVX_RETURN_IF_ERROR(CheckCombination(options));
  MVX_RETURN_IF_ERROR(run->AddFunctions(options.partial, Site::kGate));
  MVX_RETURN_IF_ERROR(run->AddFunctions(options.partial_trust, Site::kTrusted));
  if (!options.partial_profile.empty()) MVX_RETURN_IF_ERROR(run->ReadProfile());
  if (run->learns()) MVX_RETURN_IF_ERROR(WriteProfile(options.partial_learn, nullptr));
  return run;
}

absl::Status PartialRun::AddFunctions(const std::vector<std::string>& names, Site site) {
  for (const std::string& text : names) {
    MVX_ASSIGN_OR_RETURN(FunctionName name, FunctionName::Parse(text));
    if (site == Site::kGate && name.module.empty() && name.symbol == kMarkedGates) {
      wants_marks_ = true;
    } else {
      functions_.push_back({std::move(name), site});
    }
  }
  return absl::OkStatus();
}

absl::Status PartialRun::ReadProfile() {
  const absl::StatusOr<std::string> text = ReadFile(options_.partial_profile);
  absl::StatusOr<Profile> profile = text.ok() ? Profile::Parse(*text) : text.status();
  if (!profile.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot use the profile ", Escape(options_.partial_profile), ": ",
                     profile.status().message(),
                     ".\nMake one with --partial-learn, in a run on trusted input."));
  }
  profile_ = *std::move(profile);
  return absl::OkStatus();
}

bool PartialRun::names_modules() const {
  return std::ranges::any_of(
      functions_, [](const Function& function) { return !function.name.module.empty(); });
}

bool PartialRun::IsNamed(const FunctionName& name, const Module& module) const {
  // The operator may know a file by a link to it, as the program itself by the command.
  std::error_code ignored;
  const std::string& typed = name.Names(options_.path) ? options_.path : name.module;
  return name.Names(module.path()) || std::filesystem::equivalent(typed, module.path(), ignored);
}

absl::StatusOr<const PartialRun::Known*> PartialRun::Load(const MappedFile& file) {
  const auto [entry, added] = modules_.try_emplace(file.sha256 + file.name);
  Known& known = entry->second;
  if (added) known.module = Module::Open(file.fd.get(), file.name, file.sha256);
  if (known.module == nullptr) return nullptr;
  if (!added) return &known;
  MVX_RETURN_IF_ERROR(FindSites(known));
  MVX_RETURN_IF_ERROR(CheckProfile(known));
  if (learns() && known.has_gates) profile_.Of(known.module->id(), Escape(known.module->name()));
  return &known;
}

absl::Status PartialRun::FindSites(Known& known) {
  const Module& module = *known.module;
  for (const Module::Symbol& symbol : module.symbols()) {
    for (const auto& [name, site] : kUnwinders) {
      if (symbol.kind == Module::Symbol::kFunction && symbol.name == name)
        known.sites[symbol.range.start] = site;
    }
  }
  for (const Module::Mark& mark : module.FindMarks()) {
    for (const auto& [letter, site] : kMarkLetters) {
      if (mark.letter != letter) continue;
      known.sites[mark.address] = site;
      if (site == Site::kEnterMark) found_marks_ = known.has_gates = true;
    }
  }
  for (Function& function : functions_) {
    const FunctionName& name = function.name;
    // The loader has private copies of common functions, and runs before anything is relocated.
    const bool searched = !name.module.empty()    ? IsNamed(name, module)
                          : function.home.empty() ? !module.name().starts_with("ld-linux")
                                                  : module.name() == function.home;
    if (!searched) continue;
    MVX_ASSIGN_OR_RETURN(const std::vector<uint64_t> addresses, name.Find(module));
    if (addresses.empty() && !name.module.empty()) {
      return absl::NotFoundError(
          absl::StrCat(Escape(module.path()), " has no function named ", Escape(name.symbol),
                       ".\nCheck the name with nm. If the file is stripped, install its debug "
                       "symbols or write MODULE+0xOFFSET."));
    }
    for (const uint64_t address : addresses) {
      if (known.sites.emplace(address, function.site).first->second != function.site) {
        return absl::InvalidArgumentError(
            absl::StrCat(Escape(name.text),
                         " has another role already: it is both a gate and trusted, begins with a "
                         "mark of mvx.h, or unwinds the stack.\nName another function."));
      }
      function.found = true;
      if (modules_.size() == 1) function.home = module.name();
      known.has_gates |= function.site == Site::kGate;
    }
  }
  return absl::OkStatus();
}

absl::Status PartialRun::CheckProfile(const Known& known) const {
  const Module& module = *known.module;
  if (options_.partial_profile.empty() || profile_.Find(module.id()) != nullptr)
    return absl::OkStatus();
  const std::string other = profile_.IdOf(Escape(module.name()));
  if (other.empty() && (!known.has_gates || learns())) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the profile ", Escape(options_.partial_profile),
      " is from another build: ", Escape(module.path()), " has the build id ", module.id(),
      other.empty() ? ", which the profile does not know"
                    : ", and the profile was made with " + Escape(other),
      ".\nTrain again with --partial-learn."));
}

absl::Status PartialRun::CheckGates() {
  if (std::exchange(checked_, true)) return absl::OkStatus();
  for (const Function& function : functions_) {
    if (function.found || !function.name.module.empty()) continue;
    return absl::NotFoundError(absl::StrCat(
        "neither ", Escape(options_.path), " nor its libraries have a function named ",
        Escape(function.name.symbol),
        ".\nCheck the name with nm. If the program is stripped, install its debug symbols or write "
        "MODULE+0xOFFSET. "
        "If the function is in a file that is loaded or executed later, write MODULE:NAME."));
  }
  if (!wants_marks_ || found_marks_) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat(
      "neither ", Escape(options_.path),
      " nor its libraries call mvx_enter.\nName the functions to protect with --partial."));
}

absl::Status PartialRun::Finish(uint64_t entries) const {
  for (const Function& function : functions_) {
    if (function.found || function.name.module.empty() || function.site != Site::kGate) continue;
    return absl::NotFoundError(
        absl::StrCat("the program never loaded a module named ", Escape(function.name.module),
                     ", so it ran without the gate ", Escape(function.name.text),
                     ".\nName the module as /proc/PID/maps does."));
  }
  if (!learns()) return absl::OkStatus();
  if (entries == 0) {
    LogWarning(
        "the training run entered no gate, so it has learned nothing.\nGive it input that reaches "
        "the gates, and check that the compiler has not inlined them.");
  }
  // A namesake that has no targets must not pass for another build.
  Profile whole = profile_;
  for (const auto& [key, known] : modules_) {
    if (known.module == nullptr) continue;
    const std::string name = Escape(known.module->name());
    if (!profile_.IdOf(name).empty()) whole.Of(known.module->id(), name);
  }
  const std::string text = whole.ToText();
  return WriteProfile(options_.partial_learn, &text);
}

}  // namespace mvx
