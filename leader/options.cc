#include "leader/options.h"

#include <numeric>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/flags/values.h"
#include "proto/run_name.h"

namespace mvx {
namespace {

constexpr char kUsage[] =
    "[FLAGS] [--] PROGRAM [ARGUMENTS]\n\n"
    "Runs PROGRAM while followers check each of its system calls against their own variants of\n"
    "it, and stops it if they diverge.";

constexpr size_t kMaxRestarts = 1'000'000;

absl::StatusOr<std::string> ParseRunName(const std::string& text) {
  if (!text.empty() && text == ToRunName(text)) return text;
  return absl::InvalidArgumentError(absl::StrCat(
      "expected 1 to ", kMaxRunName, " printable ASCII characters other than \" \\ < > &"));
}

void AddRunFlags(FlagSet& flags, RunOptions& run) {
  flags.Add("--policy", "LEVEL", "Which calls may run before followers agree (socket-rw)",
            &run.policy,
            ChoiceParser<Level>{{{"lockstep", Level::kLockstep},
                                 {"base", Level::kBase},
                                 {"nonsocket-ro", Level::kNonsocketRo},
                                 {"nonsocket-rw", Level::kNonsocketRw},
                                 {"socket-ro", Level::kSocketRo},
                                 {"socket-rw", Level::kSocketRw}}});
  flags.Add("--outputs", "held|direct", "Whether outputs wait until they are verified (held)",
            &run.outputs,
            ChoiceParser<Outputs>{{{"held", Outputs::kHeld}, {"direct", Outputs::kDirect}}});
  flags.Add("--temporal-exemption", "P", "Chance that an often approved call skips its wait (0)",
            &run.temporal_exemption, ParseProbability);
  flags.Add(
      "--diversity", "none|code|full", "Which addresses differ between variants (code)",
      &run.diversity,
      ChoiceParser<Diversity>{
          {{"none", Diversity::kNone}, {"code", Diversity::kCode}, {"full", Diversity::kFull}}});
  flags.AddSwitch("--slide-images", "Code addresses also differ in their low bytes",
                  &run.slides_images);
  flags.Add("--exempt-files", "GLOB,...", "Writes to these files are not compared",
            &run.exempt_files, ParseList);
  flags.Add("--pin", "GLOB,...", "These modules have the same address in all variants", &run.pinned,
            ParseList);
  flags.Add("--on-divergence", "halt|restart|alert",
            "Stop the program, start it anew, or drop that follower (halt)",
            &run.link.on_divergence,
            ChoiceParser<OnDivergence>{{{"halt", OnDivergence::kHalt},
                                        {"restart", OnDivergence::kRestart},
                                        {"alert", OnDivergence::kAlert}}});
  flags.Add("--follower-timeout", "DURATION", "Silence after which a follower is lost (10s)",
            &run.link.follower_timeout, ParseDuration);
  flags.Add("--max-lag", "SIZE", "Unverified bytes after which the leader waits (16MiB)",
            &run.link.max_lag, ParseSize);
}

void AddMemoryFlags(FlagSet& flags, RunOptions& run) {
  flags.Add("--threads", "MODE", "serial, wall-of-clocks, partial-order or total-order (serial)",
            &run.threads,
            ChoiceParser<Threads>{{{"serial", Threads::kSerial},
                                   {"wall-of-clocks", Threads::kWallOfClocks},
                                   {"partial-order", Threads::kPartialOrder},
                                   {"total-order", Threads::kTotalOrder}}});
  flags.AddSwitch("--shm-pointers", "Lets variants store pointers in external shared memory",
                  &run.shm_pointers);
  flags.Add("--shm-internal", "GLOB,...", "Named segments that no outsider uses", &run.shm_internal,
            ParseList);
  flags.Add("--shm-profile", "FILE", "Keeps the sites that access shared memory between runs",
            &run.shm_profile, ParsePath);
  flags.Add("--partial", "FUNCTION,...", "Followers run only inside these functions", &run.partial,
            ParseList);
  flags.Add("--partial-trust", "FUNCTION,...", "Callees of those that followers do not run",
            &run.partial_trust, ParseList);
  flags.Add("--partial-learn", "FILE", "Writes the pointer targets that a trusted run migrates",
            &run.partial_learn, ParsePath);
  flags.Add("--partial-profile", "FILE", "The pointer targets that may be migrated",
            &run.partial_profile, ParsePath);
}

}  // namespace

absl::StatusOr<CommandLine> ParseLeaderOptions(const std::vector<std::string>& arguments,
                                               LeaderOptions& options) {
  std::optional<size_t> local_followers;
  std::optional<size_t> min_followers;

  FlagSet flags("mvx-leader", kUsage);
  flags.Add("--name", "NAME", "Names the run in logs, metrics and reports (the program's name)",
            &options.run.name, ParseRunName);
  flags.Add("--followers", "HOST[:PORT],...", "Follower daemons; the default port is 7410",
            &options.connect.followers, ParseEndpoints);
  flags.Add("--local-followers", "N", "Embedded followers (1 without --followers, else 0)",
            &local_followers, CountParser{0, kMaxFollowers});
  flags.Add("--min-followers", "N", "Halt when losses leave fewer followers (all)", &min_followers,
            CountParser{0, kMaxFollowers});
  flags.Add("--quorum", "N", "How many followers have to agree (all that are checking)",
            &options.run.link.quorum, CountParser{1, kMaxFollowers});
  flags.Add("--credentials", "DIR",
            "From `mvxctl certs` ($MVX_CREDENTIALS, ~/.config/mvx, /etc/mvx)",
            &options.connect.credentials, ParsePath);
  AddTransportFlags(flags, options.connect.transport);
  AddRunFlags(flags, options.run);
  flags.Add("--max-restarts", "N", "In any ten minutes; one more divergence halts (3)",
            &options.max_restarts, CountParser{0, kMaxRestarts});
  AddMemoryFlags(flags, options.run);
  flags.Add("--report", "FILE", "Where to write the JSON report, however the run ends",
            &options.report, ParsePath);
  flags.Add("--evidence", "DIR", "Where each divergence leaves a report and two cores",
            &options.evidence, ParsePath);
  flags.Add("--record", "FILE", "Where to save the run, for `mvxctl replay`", &options.record,
            ParsePath);
  flags.Add("--record-limit", "SIZE", "Size at which the recording ends, but not the run (4GiB)",
            &options.record_limit, ParseSize);
  flags.Add("--control", "SOCKET", "Where `mvxctl status` and `mvxctl follower` reach the run",
            &options.control, ParsePath);
  flags.Add("--ready", "WHEN", "auto, program, forked or started: when systemd is told so (auto)",
            &options.ready,
            ChoiceParser<ReadyWhen>{{{"auto", ReadyWhen::kAuto},
                                     {"program", ReadyWhen::kProgram},
                                     {"forked", ReadyWhen::kForked},
                                     {"started", ReadyWhen::kStarted}}});
  AddStatusFlags(flags, options.status);
  flags.AddSwitch("--verbose", "Prints progress on standard error", &options.verbose);

  absl::StatusOr<CommandLine> line = flags.Parse(arguments);
  options.is_named = !options.run.name.empty();
  if (!line.ok() || line->answer.has_value()) return line;
  const std::string program = line->operands.empty() ? "" : line->operands.front();
  if (!options.is_named && !line->operands.empty())
    options.run.name = ToRunName(program.substr(program.rfind('/') + 1));

  std::vector<size_t>& embedded = options.connect.embedded;
  embedded.resize(local_followers.value_or(options.connect.followers.empty() ? 1 : 0));
  std::iota(embedded.begin(), embedded.end(), 0);
  const size_t total = options.connect.followers.size() + embedded.size();
  if (total == 0 || total > kMaxFollowers) {
    return flags.Mistake(absl::StrCat("a run takes 1 to ", kMaxFollowers,
                                      " followers, and the flags ask for ", total));
  }
  options.run.link.min_followers = min_followers.value_or(total);
  if (options.run.link.min_followers > total) {
    return flags.Mistake(absl::StrCat("--min-followers is ", options.run.link.min_followers,
                                      ", but the run has only ", total));
  }
  if (options.run.link.quorum > total) {
    return flags.Mistake(
        absl::StrCat("--quorum is ", options.run.link.quorum, ", but the run has only ", total));
  }
  if (options.run.slides_images && options.run.diversity == Diversity::kNone)
    return flags.Mistake("--slide-images needs --diversity code or full");
  // This comes last, since `mvxctl protect` has the flags checked without a program.
  if (line->operands.empty()) return flags.Mistake("no program was named");
  if (options.verbose) options.connect.embedded_flags.emplace_back("--verbose");
  if (options.status.log_format == LogFormat::kJson)
    options.connect.embedded_flags.emplace_back("--log-format=json");
  options.run.link.calls_may_wait = options.run.outputs == Outputs::kDirect;
  return line;
}

}  // namespace mvx
