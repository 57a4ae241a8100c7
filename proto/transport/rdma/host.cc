#include "proto/transport/rdma/host.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/log.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/rdma/locked_memory.h"
#include "proto/transport/rdma/verbs.h"

namespace mvx::rdma {
namespace {

using Verdict = Finding::Verdict;

constexpr char kDevices[] = "/sys/class/infiniband";
constexpr char kConnectionManager[] = "/dev/infiniband/rdma_cm";
constexpr char kAddDevice[] = "Load the adapter's driver, or use --transport auto or grpc.";

std::vector<std::string> NamesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string ReadAttribute(const std::string& path) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(path).value_or("unknown")));
}

std::vector<Finding> CheckPorts(const std::vector<std::string>& devices) {
  std::vector<Finding> findings;
  bool any_active = false;
  for (const std::string& device : devices) {
    const std::string ports = absl::StrCat(kDevices, "/", device, "/ports/");
    for (const std::string& port : NamesIn(ports)) {
      // As in "4: ACTIVE".
      std::string state = ReadAttribute(ports + port + "/state");
      state.erase(0, state.rfind(' ') + 1);
      const std::string link = ReadAttribute(ports + port + "/link_layer");
      std::string text =
          absl::StrCat("RDMA device ", device, " port ", port, " (", link, ") is ", state);
      if (absl::StartsWith(state, "ACTIVE")) {
        any_active = true;
        findings.push_back({Verdict::kGood, std::move(text), ""});
      } else {
        findings.push_back({Verdict::kAbsent, std::move(text),
                            state == "INIT" ? "Start a subnet manager, such as opensm."
                                            : "Check its cable, and bring its interface up."});
      }
    }
  }
  // A port that is down is a fault only if no other is active.
  if (!any_active) {
    for (Finding& finding : findings) finding.verdict = Verdict::kBad;
  }
  return findings;
}

Finding CheckSoftware() {
  if (const absl::Status loaded = LoadLibrary(); !loaded.ok()) {
    const std::pair<std::string, std::string> lines = absl::StrSplit(loaded.message(), ".\n");
    return {Verdict::kBad, lines.first, lines.second};
  }
  if (access(kConnectionManager, R_OK | W_OK) != 0) {
    return {Verdict::kBad, std::string(ErrnoError(kConnectionManager).message()),
            "Load the module rdma_ucm, and give this user access to /dev/infiniband."};
  }
  return {Verdict::kGood, "rdma-core and the connection manager are there", ""};
}

Finding CheckLockedMemory(size_t connections) {
  const std::optional<uint64_t> limit = LockedMemoryLimit();
  if (!limit.has_value()) return {Verdict::kGood, "locked memory has no limit", ""};
  const uint64_t needed = kLockedPerConnection * connections;
  std::string text = absl::StrCat("the locked-memory limit is ", *limit >> 10,
                                  " KiB, and RDMA needs ", needed >> 10, " KiB");
  if (*limit >= needed) return {Verdict::kGood, std::move(text), ""};
  return {Verdict::kBad, std::move(text), kRaiseLimit};
}

}  // namespace

std::vector<std::string> ListDevices() { return NamesIn(kDevices); }

absl::Status RequireDevice(const std::string& device) {
  const std::vector<std::string> devices = ListDevices();
  if (devices.empty()) {
    return absl::NotFoundError(absl::StrCat("no RDMA device in ", kDevices, ".\n", kAddDevice));
  }
  if (device.empty() || IsIpAddress(device) || std::ranges::binary_search(devices, device)) {
    return absl::OkStatus();
  }
  return absl::NotFoundError(
      absl::StrCat("no RDMA device is named \"", Escape(device),
                   "\".\nGive --rdma-device one of: ", absl::StrJoin(devices, ", "), "."));
}

std::vector<Finding> CheckHost(size_t connections) {
  const std::vector<std::string> devices = ListDevices();
  if (devices.empty()) return {{Verdict::kAbsent, "no RDMA device", kAddDevice}};
  std::vector<Finding> findings = CheckPorts(devices);
  findings.push_back(CheckSoftware());
  findings.push_back(CheckLockedMemory(connections));
  return findings;
}

}  // namespace mvx::rdma
