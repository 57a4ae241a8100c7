#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/flags/flag_set.h"
#include "base/log.h"
#include "base/status.h"
#include "leader/launch/program.h"
#include "ops/commands.h"
#include "ops/scan/advice.h"
#include "ops/scan/findings.h"
#include "ops/scan/libraries.h"

namespace mvx {

namespace {

constexpr char kScanUsage[] =
    "[FLAGS] BINARY [PLUGIN...]\n\n"
    "Lists the synchronising instructions of a program and its libraries, with source lines where\n"
    "there is debug information, and says which --threads mode suits it. It runs none of them.\n"
    "Exits 1 if a library is missing.";

// The names are in the order of ScannedSite::Kind.
constexpr const char* kKindNames[] = {"atomic",   "companion", "marked",     "stretch",
                                      "function", "runtime",   "unsupported"};
static_assert(std::size(kKindNames) == ScannedSite::kUnsupported + 1);

std::string Counts(const Findings& findings) {
  std::vector<std::string> counts;
  for (size_t kind = 0; kind < std::size(kKindNames); ++kind) {
    const size_t count = findings.Count(static_cast<ScannedSite::Kind>(kind));
    if (count > 0) counts.push_back(absl::StrCat(count, " ", kKindNames[kind]));
  }
  if (counts.empty()) return "none";
  const auto slow = std::ranges::count_if(findings.sites, &ScannedSite::slow);
  return absl::StrJoin(counts, ", ") + (slow > 0 ? absl::StrCat(" (", slow, " slow)") : "");
}

void PrintSite(const ScannedSite& site) {
  std::string line = absl::StrFormat("  %#8x  %-14s  %s", site.address,
                                     absl::StrCat(kKindNames[site.kind], site.slow ? " slow" : ""),
                                     site.instruction);
  constexpr size_t kPlaceColumn = 72;
  if (!site.function.empty() || !site.source.empty())
    line.resize(std::max(line.size() + 1, kPlaceColumn), ' ');
  if (!site.function.empty()) absl::StrAppend(&line, " in ", site.function);
  if (!site.source.empty()) absl::StrAppend(&line, " at ", site.source);
  std::cout << line << "\n";
}

// Takes `name` as a path if that exists, and otherwise as a command in PATH.
std::string Locate(const std::string& name) {
  if (access(name.c_str(), F_OK) == 0) return name;
  const absl::StatusOr<Program> program = FindProgram({name}, getenv("PATH"));
  if (!program.ok()) return name;
  // A script without a first line comes back as the shell's argument.
  return program->arguments.size() > 1 ? program->arguments[1] : program->path;
}

absl::StatusOr<int> Scan(std::vector<std::string> paths, bool summary) {
  paths.front() = Locate(paths.front());
  MVX_ASSIGN_OR_RETURN(const Closure closure, FindLibraries(paths));
  std::vector<ScannedFile> files;
  for (const Image& image : closure.images) {
    std::optional<Findings> findings = Examine(image.file.get(), /*with_sources=*/!summary);
    if (!findings)
      return absl::DataLossError(Escape(image.path) + " is damaged.\nCopy or build it again.");
    const ScannedFile& file =
        files.emplace_back(ScannedFile{Escape(image.path), *std::move(findings)});
    std::cout << file.path << ": " << Counts(file.findings) << "\n";
    if (!summary) std::ranges::for_each(file.findings.sites, PrintSite);
  }
  for (const std::string& name : closure.missing) std::cout << Escape(name) << ": not found\n";

  const Advice advice = Advise(files);
  std::cout << "\nSuggested: --threads " << advice.mode << "\n";
  for (const std::string& note : advice.notes) std::cout << "- " << note << "\n";
  if (!closure.missing.empty()) {
    std::cout << "- This leaves out the libraries that were not found. Name their folders in "
                 "LD_LIBRARY_PATH.\n";
  }
  if (!std::cout.flush()) return absl::DataLossError("cannot write to standard output");
  return closure.missing.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

absl::StatusOr<int> RunScan(const std::vector<std::string>& arguments) {
  bool summary = false;
  FlagSet flags("mvxctl scan", kScanUsage);
  flags.AddSwitch("--summary", "Count each file's sites instead of listing them", &summary);
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments, FlagSet::Placement::kAnywhere);
  if (!line.ok() || line->answer) return AnswerOrMistake(line);
  if (line->operands.empty()) return flags.Mistake("name a program");
  return Scan(line->operands, summary);
}

}  // namespace mvx
