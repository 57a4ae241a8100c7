#include <algorithm>
#include <cstdlib>
#include <future>
#include <iostream>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/files.h"
#include "base/flags/flag_set.h"
#include "base/flags/values.h"
#include "base/log.h"
#include "ops/commands.h"
#include "ops/doctor/checks.h"
#include "proto/transport/grpc_channel.h"

namespace mvx {
namespace {

using Grade = Finding::Grade;

constexpr char kDoctorUsage[] =
    "[FLAGS]\n\n"
    "Checks that this host can run mvx, and that it can use each follower. Prints a line for each\n"
    "check, with the remedy, and exits 1 if any fails.";

constexpr absl::Duration kRenewalNotice = absl::Hours(30 * 24);

struct Options {
  std::string credentials;
  std::vector<Endpoint> followers;
  TransportOptions transport;
  absl::Duration timeout = absl::Seconds(10);
};

// Sets `leaders` if the credentials are a leader's and can be used.
Finding CheckCredentials(const Options& options, std::optional<Credentials>& leaders) {
  constexpr char kSubject[] = "credentials";
  const absl::StatusOr<std::string> folder = FindCredentials(options.credentials);
  if (!folder.ok() && options.followers.empty()) {
    return {Grade::kNote, kSubject,
            "there are none, which is enough for embedded followers. For other hosts, run "
            "`mvxctl certs`."};
  }
  if (!folder.ok()) return {Grade::kFailure, kSubject, std::string(folder.status().message())};

  // Without followers to check, this may as well be a follower's host.
  const bool follows =
      options.followers.empty() &&
      HasRole(ReadFile(*folder + "/" + kCertificateFile).value_or(""), Role::kFollower);
  const absl::StatusOr<Credentials> loaded =
      LoadCredentials(*folder, follows ? Role::kFollower : Role::kLeader);
  if (!loaded.ok()) return {Grade::kFailure, kSubject, std::string(loaded.status().message())};
  if (!follows) leaders = *loaded;

  const std::string text =
      absl::StrCat(*folder, " holds a ", follows ? "follower" : "leader", "'s, valid until ",
                   absl::FormatTime("%Y-%m-%d %H:%M UTC", loaded->expiry, absl::UTCTimeZone()));
  if (loaded->expiry - absl::Now() > kRenewalNotice) return {Grade::kOk, kSubject, text};
  return {Grade::kWarning, kSubject, text + ". Renew them with `mvxctl certs`."};
}

// Returns whether all is well.
bool CheckHosts(const Options& options) {
  bool healthy = true;
  const auto print = [&healthy](Finding finding) {
    constexpr const char* kGrades[] = {"ok", "note", "warning", "FAILED"};
    healthy &= finding.grade != Grade::kFailure;
    std::ranges::replace(finding.text, '\n', ' ');
    std::cout << absl::StrFormat("%-8s %s: %s\n", kGrades[static_cast<int>(finding.grade)],
                                 finding.subject, Printable(finding.text))
              << std::flush;
  };

  // The kernel's checks fork, so they come before any thread is started.
  std::ranges::for_each(CheckKernel(), print);
  std::ranges::for_each(CheckRdma(options.transport, std::max<size_t>(options.followers.size(), 1)),
                        print);
  std::optional<Credentials> credentials;
  print(CheckCredentials(options, credentials));

  if (!options.followers.empty()) WarmUpTls();
  std::vector<std::future<Finding>> checks;
  for (const Endpoint& follower : options.followers) {
    if (credentials) {
      checks.push_back(std::async(std::launch::async, CheckFollower, follower, *credentials,
                                  options.transport, options.timeout));
    } else {
      print({Grade::kFailure, "follower " + follower.ToString(),
             "not checked. Mend the credentials first."});
    }
  }
  for (std::future<Finding>& check : checks) print(check.get());
  return healthy;
}

}  // namespace

absl::StatusOr<int> RunDoctor(const std::vector<std::string>& arguments) {
  Options options;
  FlagSet flags("mvxctl doctor", kDoctorUsage);
  flags.Add("--followers", "HOST[:PORT],...", "Follower daemons to check", &options.followers,
            ParseEndpoints);
  flags.Add("--credentials", "DIR",
            "From `mvxctl certs` ($MVX_CREDENTIALS, ~/.config/mvx, /etc/mvx)", &options.credentials,
            ParsePath);
  AddTransportFlags(flags, options.transport);
  flags.Add("--follower-timeout", "DURATION", "How long each answer may take (10s)",
            &options.timeout, ParseDuration);
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments, FlagSet::Placement::kAnywhere);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  if (!line->operands.empty()) {
    return flags.Mistake(absl::StrCat("unexpected argument \"", Escape(line->operands.front()),
                                      "\": name followers with --followers"));
  }
  return CheckHosts(options) ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace mvx
