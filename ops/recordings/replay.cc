#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/exit_status.h"
#include "base/flags/flag_set.h"
#include "base/flags/values.h"
#include "base/log.h"
#include "base/status.h"
#include "follower/follower.h"
#include "kernel/cpu.h"
#include "kernel/layout.h"
#include "leader/report/report.h"
#include "monitor/settings.h"
#include "ops/commands.h"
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

// Reads the whole file, so that no variant starts on a part of one.
absl::StatusOr<uint64_t> CountBatches(recording::Reader& reader) {
  for (uint64_t count = 0;; ++count) {
    MVX_ASSIGN_OR_RETURN(const auto batch, reader.NextBatch());
    if (batch.has_value()) continue;
    reader.Rewind();
    return count;
  }
}

absl::StatusOr<int> Replay(const std::string& path, std::optional<Diversity> diversity) {
  MVX_ASSIGN_OR_RETURN(recording::Reader reader, recording::Reader::Open(path));
  MVX_ASSIGN_OR_RETURN(const uint64_t batches, CountBatches(reader));
  wire::Hello hello = reader.header().hello();
  if (diversity) {
    MVX_RETURN_IF_ERROR(Diversify(hello, *diversity));
  }
  WarnOfMissingFeatures(reader.header());

  Playback::Progress progress;
  FileCache cache = FileCache::InMemory();
  FollowOutcome outcome = FollowRun(std::make_unique<Playback>(reader, hello, progress), cache);
  if (outcome.divergence) {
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
                                                             : "where the recording was full")
            << ".\n";
  return EXIT_SUCCESS;
}

}  // namespace

absl::StatusOr<int> RunReplay(const std::vector<std::string>& arguments) {
  std::optional<Diversity> diversity;
  FlagSet flags("mvxctl replay", kReplayUsage);
  flags.Add(
      "--diversity", "none|code|full", "Which addresses differ from the leader's (as recorded)",
      &diversity,
      ChoiceParser<Diversity>{
          {{"none", Diversity::kNone}, {"code", Diversity::kCode}, {"full", Diversity::kFull}}});
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments, FlagSet::Placement::kAnywhere);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  if (line->operands.size() != 1) return flags.Mistake("name one recording");
  return Replay(line->operands.front(), diversity);
}

}  // namespace mvx
