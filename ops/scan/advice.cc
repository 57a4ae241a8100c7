#include "ops/scan/advice.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace mvx {

namespace {

using Names = std::initializer_list<std::string_view>;

// The parallel modes know how these libraries synchronise. They create threads only when asked.
bool IsKnownRuntime(const Findings& findings) {
  constexpr std::string_view kKnown[] = {"libc.so",     "ld-linux",     "libm.so",
                                         "libgcc_s.so", "libstdc++.so", "libgomp.so"};
  return std::ranges::any_of(
      kKnown, [&](std::string_view name) { return findings.soname.starts_with(name); });
}

bool Uses(const Findings& findings, Names prefixes) {
  // A static program has only those parts of libc that it uses.
  const std::set<std::string>& names = findings.has_libc ? findings.definitions : findings.imports;
  return !IsKnownRuntime(findings) && std::ranges::any_of(prefixes, [&](std::string_view prefix) {
    const auto next = names.lower_bound(std::string(prefix));
    return next != names.end() && next->starts_with(prefix);
  });
}

bool CreatesThreads(const Findings& findings) {
  return Uses(findings, {"pthread_create", "thrd_create", "_ZNSt6thread15_M_start_thread",
                         "GOMP_parallel", "GOMP_teams"});
}

// A file that mvx-cc has built has no need of guesses.
bool MayHidePlainAtomics(const Findings& findings) {
  return !IsKnownRuntime(findings) && findings.Count(ScannedSite::kAtomic) > 0 &&
         findings.Count(ScannedSite::kMarked) == 0;
}

// The paths of the files that pass `test`, as text.
template <typename Test>
std::string Which(const std::vector<ScannedFile>& files, const Test& test) {
  std::vector<std::string> names;
  for (const ScannedFile& file : files) {
    if (test(file.findings)) names.push_back(file.path.substr(file.path.rfind('/') + 1));
  }
  return absl::StrJoin(names, ", ");
}

Advice ChooseMode(const std::vector<ScannedFile>& files) {
  if (Which(files, [](const Findings& each) { return each.has_libc; }).empty()) {
    return {"serial",
            {"The parallel modes find glibc's locks by their names, and none of these files has "
             "them. If this is a static program, leave it unstripped or link it dynamically."}};
  }
  const std::string unsupported =
      Which(files, [](const Findings& each) { return each.Count(ScannedSite::kUnsupported) > 0; });
  if (!unsupported.empty()) {
    return {"serial",
            {"The parallel modes cannot order the instructions listed as unsupported, in " +
             unsupported + "."}};
  }
  const std::string creators = Which(files, CreatesThreads);
  if (creators.empty()) {
    Advice advice = {"serial", {"Nothing here creates threads, so serial costs nothing."}};
    if (!Which(files, [](const Findings& each) { return Uses(each, {"fork"}); }).empty()) {
      advice.notes.emplace_back(
          "If it forks processes that share writable memory, they take turns. wall-of-clocks runs "
          "them at once.");
    }
    return advice;
  }

  Advice advice = {
      "wall-of-clocks",
      {"Threads are created by " + creators + ", and would share one core under serial.",
       "No scan can see a data race. A program that has one needs serial."}};
  if (const std::string unsure = Which(files, MayHidePlainAtomics); !unsure.empty()) {
    advice.notes.push_back(absl::StrCat(
        "There are atomic instructions in ", unsure,
        ", so there may be atomic loads and stores too, which look like any other move. If the "
        "program diverges, rebuild that code with mvx-cc, or use serial."));
  }
  const std::string slow = Which(files, [](const Findings& each) {
    return !each.has_libc && !IsKnownRuntime(each) &&
           std::ranges::any_of(each.sites, &ScannedSite::slow);
  });
  if (!slow.empty()) {
    advice.notes.push_back("The sites listed as slow, in " + slow +
                           ", have no room for a jump, and stop in the monitor each time.");
  }
  return advice;
}

}  // namespace

Advice Advise(const std::vector<ScannedFile>& files) {
  Advice advice = ChooseMode(files);
  const std::string loaders =
      Which(files, [](const Findings& each) { return Uses(each, {"dlopen", "dlmopen"}); });
  if (!loaders.empty()) {
    advice.notes.push_back("More code may be loaded by " + loaders +
                           ". Name those files after the program to scan them too.");
  }
  return advice;
}

}  // namespace mvx
