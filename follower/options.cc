#include "follower/options.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "base/flags/values.h"
#include "base/log.h"

namespace mvx {
namespace {

constexpr size_t kMostRuns = 10000;

constexpr char kUsage[] =
    "[FLAGS]\n\n"
    "Checks the runs of the leaders that connect to it. It needs neither their programs nor their\n"
    "files. SIGTERM lets the current runs finish; SIGINT or a second SIGTERM ends them.";

}  // namespace

absl::StatusOr<CommandLine> ParseFollowerOptions(const std::vector<std::string>& arguments,
                                                 FollowerOptions& options) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home != '\0') options.cache = absl::StrCat(home, "/.cache/mvx");

  FlagSet flags("mvx-follower", kUsage);
  flags.Add("--listen", "HOST:PORT", "Where to wait for leaders (all addresses, port 7410)",
            &options.listen, ParseListenEndpoint);
  flags.Add("--credentials", "DIR",
            "From `mvxctl certs` ($MVX_CREDENTIALS, ~/.config/mvx, /etc/mvx)", &options.credentials,
            ParsePath);
  AddTransportFlags(flags, options.transport);
  flags.Add("--cache", "DIR", "Where to keep the files that leaders ship (~/.cache/mvx)",
            &options.cache, ParsePath);
  flags.Add("--cache-size", "SIZE", "The most to keep there (4GiB)", &options.cache_size,
            ParseSize);
  flags.Add("--max-runs", "N", "The most runs to follow at once (64)", &options.max_runs,
            CountParser{1, kMostRuns});
  AddStatusFlags(flags, options.status);
  flags.AddSwitch("--verbose", "Logs more than each run's start and end", &options.verbose);
  flags.Add("--role", "ROLE", "", &options.role,
            ChoiceParser<FollowerRole>{
                {{"run", FollowerRole::kRun}, {"embedded", FollowerRole::kEmbedded}}});

  absl::StatusOr<CommandLine> line = flags.Parse(arguments);
  if (line.ok() && !line->operands.empty()) {
    return flags.Mistake(absl::StrCat("unexpected argument \"", Escape(line->operands.front()),
                                      "\": a follower gets its program from the leader"));
  }
  return line;
}

std::vector<std::string> RunProcessArguments(const FollowerOptions& options) {
  std::vector<std::string> arguments = {"--role=run", "--credentials=" + options.credentials,
                                        absl::StrCat("--cache-size=", options.cache_size)};
  if (!options.cache.empty()) arguments.push_back("--cache=" + options.cache);
  if (options.verbose) arguments.emplace_back("--verbose");
  if (options.status.log_format == LogFormat::kJson) arguments.emplace_back("--log-format=json");
  std::ranges::move(TransportArguments(options.transport), std::back_inserter(arguments));
  return arguments;
}

}  // namespace mvx
