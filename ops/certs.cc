#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/flags/flag_set.h"
#include "base/flags/values.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "ops/commands.h"
#include "proto/pki/authority.h"
#include "proto/pki/credentials.h"
#include "proto/transport/endpoint.h"

namespace mvx {
namespace {

constexpr char kAuthorityKeyFile[] = "ca-key.pem";
constexpr char kLeaderFolder[] = "leader";
constexpr mode_t kSecret = 0600;
constexpr mode_t kPublic = 0644;

constexpr char kCertsUsage[] =
    "--dir DIR HOST...\n\n"
    "Creates a CA in DIR if there is none. Then issues credentials in DIR/leader, and in DIR/HOST\n"
    "for each name or IP address by which leaders reach a follower. Run it again to add or renew\n"
    "hosts; what it issued before stays valid.";

absl::Status MakeFolders(const std::string& folder) {
  for (size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    const std::string part = folder.substr(0, end);
    if (mkdir(part.c_str(), 0755) != 0 && errno != EEXIST)
      return ErrnoError("cannot create " + part);
  }
  return absl::OkStatus();
}

// Replaces the file in one step, so that a daemon that reads it never sees half of it.
absl::Status Replace(const std::string& path, const std::string& text, mode_t mode) {
  std::string draft = path + ".XXXXXX";
  const UniqueFd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot write " + path);
  if (WriteAll(file.get(), text).ok() && fchmod(file.get(), mode) == 0 && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status error = ErrnoError("cannot write " + path);
  unlink(draft.c_str());
  return error;
}

absl::StatusOr<Authority> OpenAuthority(const std::string& folder) {
  const std::string certificate_path = absl::StrCat(folder, "/", kAuthorityFile);
  const std::string key_path = absl::StrCat(folder, "/", kAuthorityKeyFile);
  const absl::StatusOr<std::string> certificate = ReadFile(certificate_path);
  const absl::StatusOr<std::string> key = ReadFile(key_path);
  if (certificate.ok() && key.ok()) return Authority{*certificate, *key};
  // Never replace a CA of which one file is left: hosts still trust it.
  if (!absl::IsNotFound(certificate.status()) || !absl::IsNotFound(key.status())) {
    return absl::FailedPreconditionError(absl::StrCat(
        "cannot use the CA in ", folder, ": ", (key.ok() ? certificate : key).status().message(),
        ".\nRestore that file, or give --dir a new folder to start a new CA."));
  }

  MVX_ASSIGN_OR_RETURN(Authority authority, CreateAuthority());
  MVX_RETURN_IF_ERROR(Replace(key_path, authority.key, kSecret));
  MVX_RETURN_IF_ERROR(Replace(certificate_path, authority.certificate, kPublic));
  std::cout << "Created a CA. Keep " << key_path << " secret: no leader or follower needs it.\n";
  return authority;
}

absl::Status IssueInto(const std::string& root, const Authority& authority, Role role,
                       const std::string& name) {
  const absl::StatusOr<Credentials> issued = Issue(authority, role, name);
  if (!issued.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot issue from ", root, ": ", issued.status().message(),
                     ".\nGive --dir a new folder to start a new CA."));
  }
  const std::string folder = absl::StrCat(root, "/", name);
  MVX_RETURN_IF_ERROR(MakeFolders(folder));
  MVX_RETURN_IF_ERROR(Replace(folder + "/" + kAuthorityFile, issued->authority, kPublic));
  MVX_RETURN_IF_ERROR(Replace(folder + "/" + kKeyFile, issued->key, kSecret));
  MVX_RETURN_IF_ERROR(Replace(folder + "/" + kCertificateFile, issued->certificate, kPublic));
  std::cout << folder << ": for " << (role == Role::kLeader ? "the leader" : "follower " + name)
            << ", valid until " << absl::FormatTime("%Y-%m-%d", issued->expiry, absl::UTCTimeZone())
            << "\n";
  return absl::OkStatus();
}

// Takes the hosts as --followers does, so that one list serves both.
absl::StatusOr<std::vector<std::string>> ParseHosts(const std::vector<std::string>& words) {
  MVX_ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                       ParseEndpoints(absl::StrJoin(words, ",")));
  std::vector<std::string> hosts;
  for (const Endpoint& endpoint : endpoints) {
    const std::string& host = endpoint.host;
    if (host == kLeaderFolder || host == kAuthorityFile || host == kAuthorityKeyFile) {
      return absl::InvalidArgumentError(
          absl::StrCat("DIR/", host, " is taken, so use that follower's full name or its address"));
    }
    if (std::ranges::count(hosts, host) == 0) hosts.push_back(host);
  }
  return hosts;
}

}  // namespace

absl::StatusOr<int> RunCerts(const std::vector<std::string>& arguments) {
  std::string folder;
  FlagSet flags("mvxctl certs", kCertsUsage);
  flags.Add("--dir", "DIR", "The folder of the CA and of all that it issues", &folder, ParsePath);
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments, FlagSet::Placement::kAnywhere);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  if (folder.empty()) return flags.Mistake("--dir is missing");
  const absl::StatusOr<std::vector<std::string>> hosts = ParseHosts(line->operands);
  if (!hosts.ok()) return flags.Mistake(std::string(hosts.status().message()));

  MVX_RETURN_IF_ERROR(MakeFolders(folder));
  // Two first runs at once would each create a CA.
  const UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.valid()) return ErrnoError("cannot open " + folder);
  flock(lock.get(), LOCK_EX);

  MVX_ASSIGN_OR_RETURN(const Authority authority, OpenAuthority(folder));
  MVX_RETURN_IF_ERROR(IssueInto(folder, authority, Role::kLeader, kLeaderFolder));
  for (const std::string& host : *hosts) {
    MVX_RETURN_IF_ERROR(IssueInto(folder, authority, Role::kFollower, host));
  }
  return EXIT_SUCCESS;
}

}  // namespace mvx
