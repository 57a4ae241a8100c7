#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/exit_status.h"
#include "base/files.h"
#include "base/flags/flag_set.h"
#include "base/flags/values.h"
#include "base/log.h"
#include "base/status.h"
#include "follower/follower.h"
#include "kernel/cpu.h"
#include "kernel/layout.h"
#include "leader/report/report.h"
#include "monitor/explain/core_file.h"
#include "monitor/settings.h"
#include "ops/commands.h"
#include "ops/recordings/events.h"
#include "ops/recordings/playback.h"

namespace mvx {
namespace {

constexpr char kReplayUsage[] =
    "[FLAGS] FILE\n\n"
    "Runs a follower against a recording from `mvx-leader --record`. Exits 0 if all of it\n"
    "verifies, 121 on a divergence, and 125 if it is damaged or truncated.";

absl::Status Diversify(wire::Hello& hello, Diversity diversity) {
  if (diversity == Diversity::kFull && hello.data_shift() == 0) {
    // The leader has to keep thread-local storage out of the range that moves.
    return absl::FailedPreconditionError(
        "only a run that was recorded under --diversity full can be replayed so.");
  }
  if (diversity != Diversity::kFull) hello.set_data_shift(0);
  hello.set_own_guards(diversity != Diversity::kNone);
  if (diversity == Diversity::kNone) {
    hello.set_own_window(hello.leader_window());
    hello.clear_page_slide();
  } else if (hello.own_window() == hello.leader_window()) {
    const bool is_first = hello.leader_window() == kCodeWindows.start;
    hello.set_own_window(kCodeWindows.start + (is_first ? kWindowSize : 0));
  }
  return absl::OkStatus();
}

// Missing processor features earn only a warning, as the program may well not have used them.
void WarnOfMissingFeatures(const wire::RecordingHeader& header) {
  absl::StatusOr<CpuModel> recorded =
      CpuModel::FromWords({header.cpu().data(), static_cast<size_t>(header.cpu_size())});
  const absl::StatusOr<CpuModel> own = CpuModel::Local();
  if (!recorded.ok() || !own.ok()) return;
  if (const std::vector<std::string> lost = recorded->Intersect(*own); !lost.empty()) {
    LogWarning(absl::StrCat("this processor lacks ", absl::StrJoin(lost, ", "),
                            ", which the program was offered. If it diverges with SIGILL, replay "
                            "it on another host."));
  }
}

struct ReplayOptions {
  std::optional<Diversity> diversity;
  std::string core;
  // 0 unless given.
  size_t at = 0;
};

// Reads the whole file, so that no variant starts on a part of one. Checks that there is a call
// `at`.
absl::StatusOr<uint64_t> CountBatches(recording::Reader& reader, uint64_t at) {
  bool has_call = at == 0;
  for (uint64_t count = 0, events = 0;; ++count) {
    MVX_ASSIGN_OR_RETURN(const auto message, reader.NextBatch());
    if (!message.has_value()) {
      reader.Rewind();
      if (has_call) return count;
      return absl::InvalidArgumentError(
          absl::StrCat("the recording has no call with number ", at,
                       ".\n`mvxctl dump --numbered` shows those that it has."));
    }
    for (const wire::Chunk& chunk : message->batch().chunks()) {
      if (events >= at) break;
      for (const std::string_view record : EventsOf(chunk))
        has_call |= ++events == at && IsCallEntry(chunk, record);
    }
  }
}

absl::Status ReportCore(const std::string& path, const absl::Status& outcome) {
  if (!outcome.ok())
    return absl::DataLossError(
        absl::StrCat("cannot save the core ", Escape(path), ": ", outcome.message(), "."));
  std::cout << "Wrote the core " << Escape(path) << ".\n";
  return absl::OkStatus();
}

absl::StatusOr<int> Replay(const std::string& path, const ReplayOptions& options) {
  MVX_ASSIGN_OR_RETURN(recording::Reader reader, recording::Reader::Open(path));
  MVX_ASSIGN_OR_RETURN(const uint64_t batches, CountBatches(reader, options.at));
  wire::Hello hello = reader.header().hello();
  if (options.diversity) {
    MVX_RETURN_IF_ERROR(Diversify(hello, *options.diversity));
  }
  WarnOfMissingFeatures(reader.header());

  Playback::Progress progress;
  FileCache cache = FileCache::InMemory();
  CoreFile core(options.core);
  const Playback::CoreWish wish = {options.core.empty() ? nullptr : &core, options.at};
  FollowOutcome outcome =
      FollowRun(std::make_unique<Playback>(reader, hello, wish, progress), cache);
  const absl::Status saved =
      progress.core ? ReportCore(options.core, *progress.core) : absl::OkStatus();
  if (progress.stopped) return saved.ok() ? absl::StatusOr<int>(EXIT_SUCCESS) : saved;
  if (outcome.divergence) {
    if (!saved.ok()) LogError(std::string(saved.message()));
    outcome.divergence->set_follower("replay");
    LogError(Describe(*outcome.divergence));
    return kExitDiverged;
  }
  const std::string name = Escape(path);
  if (!outcome.status.ok()) {
    return absl::DataLossError(
        absl::StrCat("cannot replay ", name, ": ", outcome.status.message()));
  }

  const wire::RecordingEnd& end = reader.end();
  const std::string count = absl::StrCat(progress.batches_verified, " of ", batches, " batches");
  // Where a run was cut, one thread's last events may wait for another's that came too late.
  if (progress.stalled && (end.reason() == wire::RecordingEnd::ENDED || !progress.exhausted)) {
    return absl::DataLossError(
        absl::StrCat(name, " is damaged: after ", count, " its events wait for one another."));
  }
  std::cout << name << ": " << count << " verified, up to "
            << (end.reason() == wire::RecordingEnd::ENDED    ? "the program's end"
                : end.reason() == wire::RecordingEnd::HALTED ? "the halt of the run"
                : end.reason() == wire::RecordingEnd::FULL   ? "where the recording was full"
                                                             : "where the run is now")
            << ".\n";
  if (options.at != 0)
    return absl::NotFoundError("the replay has ended before that call, so there is no core.");
  if (!options.core.empty())
    std::cout << "Nothing diverged, so there is no core. To get one at a call, add --at.\n";
  return EXIT_SUCCESS;
}

}  // namespace

absl::StatusOr<int> RunReplay(const std::vector<std::string>& arguments) {
  ReplayOptions options;
  FlagSet flags("mvxctl replay", kReplayUsage);
  flags.Add(
      "--diversity", "none|code|full", "Which addresses differ from the leader's (as recorded)",
      &options.diversity,
      ChoiceParser<Diversity>{
          {{"none", Diversity::kNone}, {"code", Diversity::kCode}, {"full", Diversity::kFull}}});
  flags.Add("--core", "FILE", "Where to write a core, at a divergence or at --at", &options.core,
            ParsePath);
  flags.Add("--at", "N", "Stops before the call that has this number in `mvxctl dump --numbered`",
            &options.at, CountParser{1, SIZE_MAX});
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments, FlagSet::Placement::kAnywhere);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  if (line->operands.size() != 1) return flags.Mistake("name one recording");
  if (options.at != 0 && options.core.empty()) return flags.Mistake("--at needs --core FILE");
  if (std::error_code ignored;
      !MayReplace(options.core, kCoreMagic) || std::filesystem::is_other(options.core, ignored))
    return flags.Mistake(Escape(options.core) + " is not a core, so it is left as it is");
  return Replay(line->operands.front(), options);
}

}  // namespace mvx
