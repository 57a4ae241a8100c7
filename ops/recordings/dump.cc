#include <cstdlib>
#include <iostream>
#include <map>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/flags/flag_set.h"
#include "base/log.h"
#include "base/status.h"
#include "kernel/marshal/clock_record.h"
#include "kernel/marshal/receipts.h"
#include "kernel/marshal/text.h"
#include "monitor/explain/explain.h"
#include "monitor/partial/text.h"
#include "ops/commands.h"
#include "ops/recordings/events.h"
#include "proto/access.h"
#include "proto/record.h"
#include "proto/recording/reader.h"

namespace mvx {
namespace {

constexpr char kDumpUsage[] =
    "[FLAGS] FILE\n\n"
    "Prints a recording from `mvx-leader --record` in the manner of strace. Each line begins with\n"
    "the run's own number for the thread.";

// Joins a call and its result in one line, unless something comes between them.
class Transcript {
 public:
  explicit Transcript(bool numbered) : numbered_(numbered) {}
  ~Transcript() { CloseLine(); }

  void AddChunk(const wire::Chunk& chunk) {
    for (const std::string_view record : EventsOf(chunk)) {
      ++number_;
      if (chunk.has_event()) {
        AddEvent(chunk.thread(), chunk.event());
      } else {
        AddRecord(chunk.thread(), record);
      }
    }
  }

  void CloseLine() {
    if (calling_) std::cout << " <unfinished ...>\n";
    calling_.reset();
  }

 private:
  void BeginLine(uint64_t thread) {
    CloseLine();
    if (numbered_) std::cout << number_ << " ";
    std::cout << "[" << thread << "] ";
  }

  void AddLine(uint64_t thread, const std::string& text) {
    BeginLine(thread);
    std::cout << Printable(text) << "\n";
  }

  void AddRemark(uint64_t thread, const std::string& text) {
    AddLine(thread, "--- " + text + " ---");
  }

  void AddRecord(uint64_t thread, std::string_view record, const std::string& note = "") {
    const std::string text = FormatRecord(record);
    const bool is_sync = record.size() >= sizeof(RecordHeader) &&
                         (Load<RecordHeader>(record.data()).flags & RecordHeader::kSync);
    if (is_sync || IsAccessRecord(record.data(), record.size())) return AddRemark(thread, text);
    if (ClockRecord::In(record.data(), record.size())) return AddLine(thread, text + " = 0");
    if (!text.starts_with('=')) {
      BeginLine(thread);
      std::cout << text;
      calling_ = thread;
      unfinished_[thread] = record;
      return;
    }
    if (calling_ != thread) {
      BeginLine(thread);
      const std::string call = FormatRecord(unfinished_[thread]);
      std::cout << "<... " << call.substr(0, call.find('(')) << " resumed>";
    }
    std::cout << " " << text << FormatReceipts(unfinished_[thread], record) << Printable(note)
              << "\n";
    unfinished_.erase(thread);
    calling_.reset();
  }

  // Leaves out what is only mvx's own bookkeeping: turns and patches.
  void AddEvent(uint64_t thread, const wire::Event& event) {
    if (event.has_entry()) {
      AddRecord(thread, event.entry());
    } else if (event.has_result()) {
      const std::string& file = event.result().mapping().file().name();
      AddRecord(thread, event.result().record(), file.empty() ? "" : " <" + file + ">");
    } else if (event.shm().has_access()) {
      AddRecord(thread, event.shm().access());
    } else if (event.has_exec()) {
      AddRemark(thread, "executes " + ProgramOf(event.exec()));
    } else if (event.has_spawn()) {
      AddRemark(thread, absl::StrCat("creates [", event.spawn().thread(), "], with id ",
                                     event.spawn().tid()));
    } else if (event.has_signal()) {
      const std::string& info = event.signal().info();
      AddRemark(thread, SignalName(info.empty() ? 0 : info.front()));
    } else if (event.has_fault()) {
      const wire::Fault& fault = event.fault();
      AddRemark(thread, DescribeFault(fault.signal(), fault.address(), fault.instruction()));
    } else if (event.has_instruction()) {
      AddRemark(thread, absl::StrFormat("rdtsc or cpuid at %#x", event.instruction().address()));
    } else if (event.has_partial()) {
      AddRemark(thread, DescribePartial(event.partial()));
    } else if (event.has_spin()) {
      AddRemark(thread, absl::StrFormat("waits in a loop at %#x", event.spin().address()));
    } else if (event.meeting().step() == wire::Meeting::TAKE) {
      AddRemark(thread, absl::StrFormat("is pre-empted at %#x", event.meeting().address()));
    }
    for (const uint64_t ended : event.killed().threads()) AddLine(ended, "+++ ended +++");
  }

  // The executable is mapped before its interpreter.
  static std::string ProgramOf(const wire::Exec& exec) {
    if (!exec.alias().empty()) return exec.alias();
    for (const wire::Mapping& mapping : exec.mappings()) {
      if (mapping.has_file()) return mapping.file().name();
    }
    return "a program";
  }

  const bool numbered_;
  uint64_t number_ = 0;
  // The thread whose call stands on the open line.
  std::optional<uint64_t> calling_;
  // The entry of the call that each thread is in.
  std::map<uint64_t, std::string> unfinished_;
};

absl::StatusOr<int> Dump(const std::string& path, bool numbered) {
  MVX_ASSIGN_OR_RETURN(recording::Reader reader, recording::Reader::Open(path));
  Transcript transcript(numbered);
  while (std::cout.good()) {
    MVX_ASSIGN_OR_RETURN(const std::optional<wire::LeaderMessage> message, reader.NextBatch());
    if (!message.has_value()) break;
    for (const wire::Chunk& chunk : message->batch().chunks()) transcript.AddChunk(chunk);
  }
  transcript.CloseLine();
  const wire::RecordingEnd& end = reader.end();
  if (end.reason() == wire::RecordingEnd::FULL) {
    std::cout << "+++ the recording was full +++\n";
  } else if (end.reason() == wire::RecordingEnd::GROWING) {
    std::cout << "+++ the run is still going +++\n";
  } else {
    std::cout << "+++ the run " << (end.reason() == wire::RecordingEnd::ENDED ? "ended" : "halted")
              << " with status " << end.exit_status() << " +++\n";
  }
  if (!std::cout.flush()) return absl::DataLossError("cannot write to standard output");
  return EXIT_SUCCESS;
}

}  // namespace

absl::StatusOr<int> RunDump(const std::vector<std::string>& arguments) {
  bool numbered = false;
  FlagSet flags("mvxctl dump", kDumpUsage);
  flags.AddSwitch("--numbered", "Puts each event's number first, for `mvxctl replay --at`",
                  &numbered);
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments, FlagSet::Placement::kAnywhere);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  if (line->operands.size() != 1) return flags.Mistake("name one recording");
  return Dump(line->operands.front(), numbered);
}

}  // namespace mvx
