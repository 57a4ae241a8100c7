#include "ops/control/text.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "base/text/units.h"

namespace mvx {
namespace {

using TextRow = std::vector<std::string>;

// Each row stays one line, so that no text from elsewhere can pass for a row.
std::string Align(std::vector<TextRow> rows) {
  std::vector<size_t> widths;
  for (TextRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = absl::StrReplaceAll(Printable(row[i]), {{"\n", " "}});
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const TextRow& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i)
      absl::StrAppendFormat(&text, "%-*s  ", widths[i], row[i]);
    absl::StrAppend(&text, row.back(), "\n");
  }
  return text;
}

std::string Summary(const Report& run, const std::string& phase) {
  std::vector<TextRow> rows = {
      {"Run:", absl::StrCat(run.name(), " on ", run.host(), ", ", phase)},
      {"Command:", absl::StrJoin(run.command(), " ")},
      {"Started:", TimeText(run.started_unix_ns())},
      {"Events:", CountText(run.events())},
      {"Followers:", absl::StrCat(CountChecking(run), " checking, minimum ", run.min_followers(),
                                  ", quorum ", QuorumText(run))}};
  if (!run.stuck().empty()) rows.push_back({"Stuck:", run.stuck()});
  if (run.restarts() != 0) rows.push_back({"Restarts:", CountText(run.restarts())});
  if (const wire::Divergence& found = run.divergence(); run.has_divergence()) {
    rows.push_back({"Divergence:",
                    absl::StrCat(TimeText(found.time_unix_ns()), ", found by ", found.follower())});
    if (found.has_suspect()) rows.push_back({"Suspect:", SuspectText(found.suspect())});
    if (!found.evidence().empty()) rows.push_back({"Evidence:", found.evidence()});
  }
  if (!run.not_diversified().empty())
    rows.push_back({"Not diversified:", absl::StrJoin(run.not_diversified(), ", ")});
  return Align(std::move(rows));
}

std::string FollowerTable(const Report& run) {
  std::vector<TextRow> rows = {
      {"FOLLOWER", "TRANSPORT", "STATE", "VERIFIED", "UNVERIFIED", "JOINS", "LOSSES"}};
  for (const FollowerReport& follower : run.followers()) {
    rows.push_back({follower.address(), follower.transport(), StateName(follower),
                    CountText(follower.events_verified()),
                    IsChecking(follower) ? SizeText(follower.lag_bytes()) : "-",
                    CountText(follower.joins()), CountText(follower.losses())});
  }
  return Align(std::move(rows));
}

std::string StopTable(const Report& run) {
  constexpr size_t kShown = 5;
  const auto time = [](uint64_t nanoseconds) {
    return absl::StrFormat("%.3f s", SecondsOf(nanoseconds));
  };
  std::vector<TextRow> rows = {{"STOPS FOR", "COUNT", "TIME", "WAITS", "WAITED"}};
  for (const StopCount& stop : StopsByTime(run)) {
    if (rows.size() > kShown) break;
    rows.push_back({stop.cause(), CountText(stop.count()), time(stop.nanoseconds()),
                    CountText(stop.waits()), time(stop.wait_nanoseconds())});
  }
  return rows.size() == 1 ? "" : "\n" + Align(std::move(rows));
}

std::string Notes(const Report& run) {
  std::vector<TextRow> rows;
  for (const FollowerReport& follower : run.followers()) {
    const auto note = [&](const auto&... words) {
      rows.push_back({follower.address(), absl::StrCat(words...)});
    };
    if (follower.state() == FollowerReport::JOINING) note(JoinProgressText(follower));
    if (HasBeenLost(follower))
      note("last lost at ", TimeText(follower.lost_at_unix_ns()), ": ", follower.loss_reason());
    if (!follower.join_problem().empty()) note("cannot join: ", follower.join_problem());
    if (follower.has_divergence()) {
      const wire::Divergence& found = follower.divergence();
      note("diverged at ", TimeText(follower.diverged_at_unix_ns()), ": ", found.kind(),
           found.syscall().empty() ? "" : " in ", found.syscall());
    }
  }
  return rows.empty() ? "" : "\n" + Align(std::move(rows));
}

}  // namespace

std::string StatusText(const Report& run, const std::string& phase) {
  return absl::StrCat(Summary(run, phase), "\n", FollowerTable(run), Notes(run), StopTable(run));
}

}  // namespace mvx
