#include "leader/link/agreement.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"
#include "proto/version.h"

namespace mvx {

namespace {

constexpr char kSameRelease[] = "Install the same release of mvx on both hosts.";

absl::StatusOr<CpuModel> CpuOf(const wire::Welcome& welcome) {
  return CpuModel::FromWords({welcome.cpu().data(), static_cast<size_t>(welcome.cpu_size())});
}

}  // namespace

absl::Status CheckVersion(const wire::Welcome& welcome) {
  if (welcome.protocol_version() == kProtocolVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("it speaks protocol version ", welcome.protocol_version(),
                   ", and this leader version ", kProtocolVersion, ".\n", kSameRelease));
}

absl::Status Nonsense() {
  return absl::DataLossError(
      absl::StrCat("it sent a message that makes no sense.\n", kSameRelease));
}

absl::Status Agreement::Include(const std::string& address, const wire::Welcome& welcome) {
  const std::string name = absl::StrCat("follower ", address);
  const absl::StatusOr<CpuModel> other = CpuOf(welcome);
  if (!other.ok())
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", other.status().message()));
  if (const std::vector<std::string> missing = other->MissingBaseline(); !missing.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the processor of ", name, " lacks ", absl::StrJoin(missing, ", "),
                     ", which every x86-64 program may use.\nUse another host, or unset "
                     "MVX_HIDE_CPU_FEATURES there."));
  }
  if (const std::vector<std::string> lost = cpu.Intersect(*other); !lost.empty()) {
    LogInfo(absl::StrCat(name, " lacks ", absl::StrJoin(lost, ", "),
                         ", so no variant is offered that."));
  }
  faults_on_cpuid &= welcome.faults_on_cpuid();
  takes_send_limits &= welcome.takes_send_limits();
  takes_repeats &= welcome.takes_repeats();
  takes_revisions &= welcome.takes_revisions();
  return absl::OkStatus();
}

absl::Status Agreement::Admits(const wire::Welcome& welcome) const {
  const auto unlike = [](const std::string& cause) {
    return absl::FailedPreconditionError(absl::StrCat(
        "its processor ", cause,
        ".\nUse another host, or start the program again with this one among --followers."));
  };
  MVX_RETURN_IF_ERROR(CheckVersion(welcome));
  if (!welcome.clones() || (takes_revisions && !welcome.takes_revisions())) {
    return absl::FailedPreconditionError(
        "its release of mvx cannot join a program that is running.\nUpgrade mvx on that host.");
  }
  MVX_ASSIGN_OR_RETURN(const CpuModel other, CpuOf(welcome));
  CpuModel common = cpu;
  if (const std::vector<std::string> lost = common.Intersect(other); !lost.empty()) {
    return unlike(
        absl::StrCat("lacks ", absl::StrJoin(lost, ", "), ", which the program was offered"));
  }
  if (faults_on_cpuid && !welcome.faults_on_cpuid())
    return unlike("lacks cpuid_fault, on which this run relies");
  if (other.SaveAreaSize() > cpu.SaveAreaSize()) {
    return unlike(absl::StrCat("saves ", other.SaveAreaSize(),
                               " bytes of registers for a signal, and the program has room for ",
                               cpu.SaveAreaSize()));
  }
  return absl::OkStatus();
}

}  // namespace mvx
