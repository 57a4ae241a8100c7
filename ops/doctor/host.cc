#include "proto/transport/rdma/host.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "kernel/call_filter.h"
#include "kernel/cpu.h"
#include "kernel/launch.h"
#include "ops/doctor/checks.h"
#include "proto/transport/rdma/negotiate.h"
#include "proto/transport/rdma/verbs.h"

namespace mvx {
namespace {

using Grade = Finding::Grade;

// Runs `attempt` in a child, as its effects cannot be undone. Returns why it failed, if it did.
std::optional<std::string> FailureOf(const std::function<bool()>& attempt) {
  const pid_t pid = fork();
  if (pid == 0) _exit(attempt() ? 0 : errno);
  int status = 0;
  if (pid < 0 || waitpid(pid, &status, 0) != pid) return strerror(errno);
  if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) return strerror(WEXITSTATUS(status));
  return std::nullopt;
}

Finding CheckRelease() {
  utsname system = {};
  uname(&system);
  char* rest = nullptr;
  const int64_t major = std::strtol(system.release, &rest, 10);
  const int64_t minor = *rest == '.' ? std::strtol(rest + 1, nullptr, 10) : 0;
  const std::string text = absl::StrCat("Linux ", system.release);
  if (major > 6 || (major == 6 && minor >= 1)) return {Grade::kOk, "kernel", text};
  return {Grade::kFailure, "kernel", text + " is too old. Boot Linux 6.1 or later."};
}

Finding CheckPtrace() {
  const absl::StatusOr<pid_t> pid = LaunchTraced([] { pause(); });
  if (!pid.ok()) return {Grade::kFailure, "ptrace", std::string(pid.status().message())};
  kill(*pid, SIGKILL);
  for (int status = 0; waitpid(*pid, &status, 0) == *pid && WIFSTOPPED(status);) {
    ptrace(PTRACE_CONT, *pid, 0, 0);
  }
  return {Grade::kOk, "ptrace", "this user can trace its children"};
}

Finding CheckSeccomp() {
  const std::vector<sock_filter> allow_all = {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const std::optional<std::string> failure = FailureOf([&] {
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && InstallCallFilter(allow_all) &&
           TrapTimestampCounter();
  });
  if (!failure && HasInheritedFilter()) {
    return {Grade::kNote, "seccomp",
            "a container or unit has put a filter around this process, so each call that stops in "
            "the monitor costs one stop more"};
  }
  if (!failure) return {Grade::kOk, "seccomp", "filters work, and rdtsc can be trapped"};
  return {Grade::kFailure, "seccomp",
          absl::StrCat("cannot install a filter and trap rdtsc: ", *failure,
                       ". Use a kernel with CONFIG_SECCOMP_FILTER, and allow seccomp and prctl in "
                       "the container or unit.")};
}

Finding CheckMemoryFiles() {
  const absl::StatusOr<UniqueFd> file = SealedMemoryFile("mvx-doctor", "", /*executable=*/true);
  if (file.ok())
    return {Grade::kOk, "memory", "a follower can start its variant from a memory file"};
  return {Grade::kFailure, "memory", std::string(file.status().message())};
}

Finding CheckNamespaces() {
  const std::optional<std::string> failure = FailureOf([] {
    constexpr int kNamespaces = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    return unshare(kNamespaces) == 0 || unshare(CLONE_NEWUSER | kNamespaces) == 0;
  });
  if (!failure) return {Grade::kOk, "namespaces", "a follower's variant gets empty ones"};
  return {Grade::kWarning, "namespaces",
          absl::StrCat("cannot create any: ", *failure,
                       ". Only seccomp confines a follower's variant here. For a second wall, "
                       "allow this user to create user namespaces.")};
}

Finding CheckProcessor() {
  const absl::StatusOr<CpuModel> cpu = CpuModel::Local();
  if (!cpu.ok()) return {Grade::kFailure, "processor", std::string(cpu.status().message())};
  if (const std::vector<std::string> missing = cpu->MissingBaseline(); !missing.empty()) {
    return {Grade::kFailure, "processor",
            absl::StrCat("it lacks ", absl::StrJoin(missing, ", "),
                         ". Unset MVX_HIDE_CPU_FEATURES, or use another host.")};
  }
  if (CanFaultOnCpuid()) return {Grade::kOk, "processor", "cpuid can be trapped"};
  return {Grade::kNote, "processor", "cpuid cannot be trapped, so mvx patches it in mapped files"};
}

std::string ReadAttribute(const std::string& path) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(path).value_or("unknown")));
}

std::vector<Finding> CheckPorts(const std::vector<std::string>& devices, Grade fault) {
  std::vector<Finding> findings;
  for (const std::string& device : devices) {
    const std::string ports = absl::StrCat(rdma::kDevicesFolder, "/", device, "/ports/");
    std::vector<std::string> names = NamesIn(ports);
    std::ranges::sort(names);
    for (const std::string& port : names) {
      // The file holds a number and a word, as in "4: ACTIVE".
      std::string state = ReadAttribute(ports + port + "/state");
      state.erase(0, state.rfind(' ') + 1);
      const std::string link = ReadAttribute(ports + port + "/link_layer");
      const std::string text =
          absl::StrCat("RDMA device ", device, " port ", port, " (", link, ") is ", state);
      if (state.starts_with("ACTIVE")) {
        findings.push_back({Grade::kOk, "rdma", text});
      } else {
        const char* remedy = state == "INIT" ? "Start a subnet manager, such as opensm."
                                             : "Check its cable, and bring its interface up.";
        findings.push_back({Grade::kNote, "rdma", absl::StrCat(text, ". ", remedy)});
      }
    }
  }
  // A port that is down is a fault only if no other is active.
  if (std::ranges::count(findings, Grade::kOk, &Finding::grade) == 0) {
    for (Finding& finding : findings) finding.grade = fault;
  }
  return findings;
}

Finding CheckRdmaCore(Grade fault) {
  constexpr char kConnectionManager[] = "/dev/infiniband/rdma_cm";
  if (const absl::Status& loaded = rdma::Verbs().status(); !loaded.ok()) {
    return {fault, "rdma", std::string(loaded.message())};
  }
  if (access(kConnectionManager, R_OK | W_OK) != 0) {
    return {
        fault, "rdma",
        absl::StrCat(ErrnoError(kConnectionManager).message(),
                     ". Load the module rdma_ucm, and give this user access to /dev/infiniband.")};
  }
  return {Grade::kOk, "rdma", "rdma-core and the connection manager are there"};
}

Finding CheckLockedMemory(size_t connections, Grade fault) {
  const std::optional<uint64_t> limit = rdma::LockedMemoryLimit();
  if (!limit.has_value()) return {Grade::kOk, "rdma", "locked memory has no limit"};
  const uint64_t needed = rdma::kLockedPerConnection * connections;
  const std::string text = absl::StrCat("the locked-memory limit is ", *limit >> 10,
                                        " KiB, and RDMA needs ", needed >> 10, " KiB");
  if (*limit >= needed) return {Grade::kOk, "rdma", text};
  return {fault, "rdma", absl::StrCat(text, ". ", rdma::kRaiseLimit)};
}

}  // namespace

std::vector<Finding> CheckKernel() {
  // If the caller ignored SIGCHLD, the children's statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  return {CheckRelease(),     CheckPtrace(),     CheckSeccomp(),
          CheckMemoryFiles(), CheckNamespaces(), CheckProcessor()};
}

std::vector<Finding> CheckRdma(const TransportOptions& options, size_t connections) {
  if (options.transport == Transport::kGrpc) return {};
  if (const absl::Status usable = CheckTransportOptions(options); !usable.ok()) {
    return {{Grade::kFailure, "rdma", std::string(usable.message())}};
  }
  const std::vector<std::string> devices = rdma::ListDevices();
  if (devices.empty()) return {{Grade::kNote, "rdma", "no RDMA device, so runs use gRPC"}};
  // Under `auto` a run falls back to gRPC.
  const Grade fault = options.transport == Transport::kRdma ? Grade::kFailure : Grade::kWarning;
  std::vector<Finding> findings = CheckPorts(devices, fault);
  findings.push_back(CheckRdmaCore(fault));
  findings.push_back(CheckLockedMemory(connections, fault));
  return findings;
}

}  // namespace mvx
