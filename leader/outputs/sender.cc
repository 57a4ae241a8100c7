#include "leader/outputs/sender.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/files.h"
#include "base/unique_fd.h"
#include "kernel/proc.h"
#include "proto/record.h"

namespace mvx {

namespace {

// Asks the kernel, since the answer depends on capabilities in two namespaces.
bool MaySendAs(const ucred& credentials) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0) return false;
  const UniqueFd near(ends[0]);
  const UniqueFd far(ends[1]);
  std::string control = CredentialsControl(credentials);
  msghdr message = {};
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  return sendmsg(near.get(), &message, MSG_DONTWAIT) == 0;
}

bool SharesWithMonitor(pid_t tid, const char* entry) {
  struct stat own = {};
  struct stat other = {};
  return stat(ProcPath(getpid(), entry).c_str(), &own) == 0 &&
         stat(ProcPath(tid, entry).c_str(), &other) == 0 && own.st_dev == other.st_dev &&
         own.st_ino == other.st_ino;
}

// prlimit needs CAP_SYS_RESOURCE once the program has changed its user, and this file does not.
bool LimitsFileSize(pid_t pid) {
  constexpr std::string_view kName = "\nMax file size";
  const std::string limits = ReadFile(ProcPath(pid, "limits")).value_or("");
  const size_t line = limits.find(kName);
  return line == std::string::npos ||
         !absl::StartsWith(absl::StripLeadingAsciiWhitespace(&limits[line + kName.size()]),
                           "unlimited");
}

}  // namespace

std::optional<Sender> Sender::Of(pid_t pid, pid_t tid) {
  static const std::string& own = *new std::string(ReadStatus(getpid()));
  const std::string status = ReadStatus(tid);
  if (status.empty()) return std::nullopt;
  const auto real_id = [&](const char* name) {
    return static_cast<uid_t>(strtoul(FieldIn(status, name).c_str(), nullptr, 10));
  };
  const auto is_equal = [&](const char* name) {
    return FieldIn(status, name) == FieldIn(own, name);
  };
  const auto is_shared = [&](const char* entry) { return SharesWithMonitor(tid, entry); };
  const ucred credentials = {pid, real_id("Uid"), real_id("Gid")};
  return Sender{
      .credentials = credentials,
      .can_be_named = MaySendAs(credentials),
      .has_monitors_rights =
          std::ranges::all_of(std::array{"Uid", "Gid", "Groups", "CapEff"}, is_equal) &&
          is_shared("ns/user"),
      .has_monitors_paths = std::ranges::all_of(std::array{"root", "cwd", "ns/mnt"}, is_shared),
      .limits_file_size = LimitsFileSize(pid) || LimitsFileSize(getpid())};
}

std::string CredentialsControl(const ucred& credentials) {
  std::string control(CMSG_SPACE(sizeof credentials), '\0');
  Store(control.data(), cmsghdr{CMSG_LEN(sizeof credentials), SOL_SOCKET, SCM_CREDENTIALS});
  Store(&control[CMSG_LEN(0)], credentials);
  return control;
}

}  // namespace mvx
