#include "leader/evidence/proposal.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "kernel/marshal/text.h"
#include "kernel/proc.h"

namespace mvx {

namespace {

// A pattern for exactly that name, as a shell takes it.
std::string QuotedPattern(const std::string& name) {
  std::string pattern = absl::StrReplaceAll(
      Printable(name), {{"*", "[*]"}, {"?", "[?]"}, {"[", "[[]"}, {",", "?"}, {"\n", "?"}});
  if (pattern.find_first_of(" !\"#$&'()*;<>?[\\]`{|}~") == std::string::npos) return pattern;
  return absl::StrCat("'", absl::StrReplaceAll(pattern, {{"'", "'\\''"}}), "'");
}

// A link in /proc to the file that the leader has written to, as far as that is known.
std::string LinkToOutput(LeaderTask* task, const Journal& journal, const std::string& record) {
  const std::optional<ParsedEntry> entry = ParseEntry(record);
  if (!entry || entry->row == nullptr || !entry->row->has(kWritesFiles)) return "";
  if (std::string link = journal.LinkToFileOf(record); !link.empty()) return link;
  return task != nullptr
             ? DescriptorPath(task->tracee().tid(), static_cast<int>(entry->call.args[0]))
             : "";
}

}  // namespace

std::string ProposeException(LeaderTask* task, const Journal& journal, const ExemptFiles& exempt,
                             const wire::Mismatch& mismatch) {
  const wire::Divergence& divergence = mismatch.divergence();
  if (!divergence.has_module()) return "";
  const std::string file = exempt.PatternFor(LinkToOutput(task, journal, mismatch.entry()));
  std::string proposals;
  if (!file.empty()) {
    absl::StrAppend(&proposals,
                    "\nIf the program writes addresses there on purpose, add --exempt-files ",
                    QuotedPattern(file),
                    ". mvx then checks nothing that is written to that file, so whoever can read "
                    "it may learn the leader's addresses.");
  }
  if (!divergence.module().empty() && (file.empty() || file.starts_with("/dev/std"))) {
    absl::StrAppend(&proposals, "\nIf the program shows that address on purpose, add --pin ",
                    QuotedPattern(divergence.module()),
                    ". That module then has the same address in all variants, so an attack that "
                    "reuses its code is not stopped.");
  }
  return proposals;
}

}  // namespace mvx
