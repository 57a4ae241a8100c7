#include "leader/report/report.h"

#include <sys/utsname.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/text/units.h"
#include "nlohmann/json.hpp"

namespace mvx {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

template <typename Strings>
Json ArrayOf(const Strings& strings) {
  return std::vector<std::string>(strings.begin(), strings.end());
}

Json JsonOf(const wire::Side& side) {
  Json json = {{"call", side.call()}, {"backtrace", ArrayOf(side.backtrace())}};
  if (!side.data().empty()) json["data"] = side.data();
  return json;
}

Json JsonOf(const wire::UnverifiedFile& file) {
  Json json = {{"path", file.path()}, {"writes", file.writes()}, {"undone", file.undone()}};
  if (!file.saved().empty()) json["saved"] = file.saved();
  json["removed"] = Json::array();
  for (const wire::UnverifiedFile::Range& range : file.removed())
    json["removed"].push_back({{"offset", range.offset()}, {"size", range.size()}});
  if (!file.problem().empty()) json["problem"] = file.problem();
  return json;
}

Json JsonOf(const wire::Divergence& divergence) {
  Json json = {{"follower", divergence.follower()},
               {"kind", divergence.kind()},
               {"syscall", divergence.syscall()},
               {"thread", divergence.thread()},
               {"leader", JsonOf(divergence.leader())},
               {"variant", JsonOf(divergence.variant())},
               {"hint", divergence.hint()},
               {"recent_events", ArrayOf(divergence.recent_events())}};
  if (divergence.time_unix_ns() != 0) json["time"] = TimeText(divergence.time_unix_ns());
  if (divergence.has_offset()) json["offset"] = divergence.offset();
  if (const wire::Suspect& suspect = divergence.suspect(); divergence.has_suspect())
    json["suspect"] = {
        {"peer", suspect.peer()}, {"local", suspect.local()}, {"input", suspect.input()}};
  json["agreed"] = ArrayOf(divergence.agreed());
  if (!divergence.evidence().empty()) json["evidence"] = divergence.evidence();
  json["files"] = Json::array();
  for (const wire::UnverifiedFile& file : divergence.files()) json["files"].push_back(JsonOf(file));
  return json;
}

Json JsonOf(const FollowerReport& follower) {
  Json json = {{"address", follower.address()},
               {"transport", follower.transport()},
               {"state", StateName(follower)},
               {"events_verified", follower.events_verified()},
               {"resumes", follower.resumes()},
               {"joins", follower.joins()},
               {"failed_joins", follower.failed_joins()},
               {"losses", follower.losses()},
               {"outvotes", follower.outvotes()}};
  if (follower.joined_at_unix_ns() != 0) json["joined_at"] = TimeText(follower.joined_at_unix_ns());
  if (HasBeenLost(follower)) {
    json["lost_at"] = TimeText(follower.lost_at_unix_ns());
    json["reason"] = follower.loss_reason();
  }
  if (!follower.join_problem().empty()) json["join_problem"] = follower.join_problem();
  if (follower.state() == FollowerReport::JOINING) {
    json["snapshot_bytes"] = follower.snapshot_bytes();
    json["snapshot_size"] = follower.snapshot_size();
  }
  return json;
}

// Adds the fields that a run has both while it lasts and afterwards. Protobuf's own JSON printer
// would not do: it writes 64-bit numbers as strings.
std::string Complete(Json json, const Report& report) {
  if (report.started_unix_ns() != 0) {
    json["name"] = report.name();
    json["host"] = report.host();
    json["command"] = ArrayOf(report.command());
    json["started"] = TimeText(report.started_unix_ns());
  }
  if (report.ended_unix_ns() != 0) json["ended"] = TimeText(report.ended_unix_ns());
  json["restarts"] = report.restarts();
  json["events"] = report.events();
  json["calls"] = {{"agent", report.calls().agent()},
                   {"monitor", report.calls().monitor()},
                   {"lockstep", report.calls().lockstep()}};
  json["stops"] = Json::array();
  for (const StopCount& stop : StopsByTime(report)) {
    json["stops"].push_back({{"cause", stop.cause()},
                             {"count", stop.count()},
                             {"seconds", SecondsOf(stop.nanoseconds())},
                             {"waits", stop.waits()},
                             {"wait_seconds", SecondsOf(stop.wait_nanoseconds())}});
  }
  json["sync_ops"] = report.sync_ops();
  json["shm_accesses"] = {{"agent", report.shm_accesses().agent()},
                          {"monitor", report.shm_accesses().monitor()}};
  json["partial_entries"] = report.partial_entries();
  json["exempt_writes"] = report.exempt_writes();
  if (!report.stuck().empty()) json["stuck"] = report.stuck();
  json["not_diversified"] = ArrayOf(report.not_diversified());
  json["min_followers"] = report.min_followers();
  if (report.quorum() != 0) json["quorum"] = report.quorum();
  json["followers"] = Json::array();
  for (const FollowerReport& follower : report.followers())
    json["followers"].push_back(JsonOf(follower));
  if (report.has_divergence()) json["divergence"] = JsonOf(report.divergence());
  // A path need not be UTF-8, and a follower's text could hold controls for a terminal.
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

// Adds nothing for empty text.
void AddLine(std::string& lines, const std::string& label, const std::string& text) {
  if (!text.empty()) absl::StrAppend(&lines, "\n", label, text);
}

void AddSide(std::string& lines, const std::string& label, const wire::Side& side) {
  AddLine(lines, label, side.call());
  AddLine(lines, "    data:   ", side.data());
  AddLine(lines, "    in:     ", absl::StrJoin(side.backtrace(), " < "));
}

}  // namespace

Report FailureReport(std::string error, int exit_status) {
  Report report;
  report.set_outcome(Report::FAILED);
  report.set_exit_status(exit_status);
  report.set_error(std::move(error));
  return report;
}

Report IdentifyRun(const std::string& name, const std::vector<std::string>& command) {
  utsname host = {};
  uname(&host);
  Report report;
  report.set_name(name);
  report.set_host(host.nodename);
  for (const std::string& word : command) report.add_command(Printable(word));
  report.set_started_unix_ns(absl::ToUnixNanos(absl::Now()));
  return report;
}

std::string TimeText(int64_t unix_ns) { return Timestamp(absl::FromUnixNanos(unix_ns)); }

std::string StateName(const FollowerReport& follower) {
  return absl::AsciiStrToLower(FollowerReport::State_Name(follower.state()));
}

size_t CountChecking(const Report& run) {
  return std::ranges::count_if(run.followers(), IsChecking);
}

std::string JoinProgressText(const FollowerReport& follower) {
  const uint64_t copied = follower.snapshot_bytes();
  if (follower.state() != FollowerReport::JOINING || copied == 0) return "connecting";
  // The size is an estimate.
  std::string text = absl::StrCat("copied ", SizeText(copied), " of about ",
                                  SizeText(std::max(copied, follower.snapshot_size())));
  if (follower.lag_bytes() != 0)
    absl::StrAppend(&text, ", ", SizeText(follower.lag_bytes()), " of events to catch up on");
  return text;
}

std::string QuorumText(const Report& run) {
  return run.quorum() == 0 ? "all" : absl::StrCat(run.quorum());
}

std::string ToJson(const Report& report) {
  Json json = {{"format_version", kFormatVersion},
               {"outcome", absl::AsciiStrToLower(Report::Outcome_Name(report.outcome()))},
               {"exit_status", report.exit_status()}};
  if (!report.error().empty()) json["error"] = report.error();
  return Complete(std::move(json), report);
}

std::string ToIncidentJson(const Report& report) {
  return Complete({{"format_version", kFormatVersion}, {"outcome", "diverged"}}, report);
}

bool IsReport(std::string_view text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  const bool has_outcome = json.contains("outcome") && json["outcome"].is_string();
  Report::Outcome outcome = {};
  // A full disk may have cut it short.
  return (has_outcome &&
          Report::Outcome_Parse(absl::AsciiStrToUpper(json["outcome"].get<std::string>()),
                                &outcome)) ||
         text.starts_with("{\n  \"format_version\": ");
}

std::string SuspectText(const wire::Suspect& suspect) {
  return absl::StrCat(suspect.peer().empty() ? "a peer of unknown address" : suspect.peer(),
                      suspect.local().empty() ? "" : ", to ", suspect.local());
}

std::string ToLiveJson(const Report& report, const std::string& phase) {
  return Complete({{"format_version", kFormatVersion}, {"phase", phase}}, report);
}

std::string Describe(const wire::Divergence& divergence) {
  constexpr int kShownEvents = 4;
  std::string lines = absl::StrCat("divergence: follower ", divergence.follower(), " disagrees");
  if (!divergence.syscall().empty()) absl::StrAppend(&lines, " at ", divergence.syscall());
  if (divergence.thread() != 0) absl::StrAppend(&lines, " in thread ", divergence.thread());
  absl::StrAppend(&lines, " (", divergence.kind());
  if (divergence.has_offset()) absl::StrAppend(&lines, ", from byte ", divergence.offset());
  absl::StrAppend(&lines, ").");
  AddSide(lines, "  leader:   ", divergence.leader());
  AddSide(lines, "  follower: ", divergence.variant());
  const int recent = divergence.recent_events_size();
  for (int first = std::max(recent - kShownEvents, 0), i = first; i < recent; ++i) {
    AddLine(lines, i == first ? "  before:   " : "            ", divergence.recent_events(i));
  }
  if (divergence.has_suspect()) {
    AddLine(lines, "  suspect:  ", SuspectText(divergence.suspect()));
    AddLine(lines, "    sent:   ", absl::StrCat("\"", divergence.suspect().input(), "\""));
  }
  AddLine(lines, "  evidence: ", Escape(divergence.evidence()));
  AddLine(lines, "", divergence.hint());
  if (!divergence.agreed().empty()) {
    absl::StrAppend(&lines, "\nFollower", divergence.agreed_size() == 1 ? " " : "s ",
                    absl::StrJoin(divergence.agreed(), ", "),
                    " agreed with the leader, so the fault may well lie with follower ",
                    divergence.follower(), " or its host.");
  }
  // The text comes from another host and goes to a terminal.
  return Printable(lines);
}

std::string Describe(const wire::UnverifiedFile& file) {
  const std::string writes =
      absl::StrCat(file.writes(), file.writes() == 1 ? " unverified write" : " unverified writes",
                   " to ", Escape(file.path()));
  if (!file.undone() && file.problem().empty())
    return absl::StrCat("left ", writes, " in place, since no follower has objected.");
  if (!file.undone()) {
    return absl::StrCat("cannot undo ", writes, ": ", Escape(file.problem()),
                        ".\nCheck that file, or restore it, before you start the program again.");
  }
  if (file.saved().empty())
    return absl::StrCat("undid ", writes, ", and saved no copy: ", Escape(file.problem()), ".");
  return absl::StrCat("undid ", writes, ". The removed bytes are in ", Escape(file.saved()), ".");
}

std::vector<StopCount> StopsByTime(const Report& report) {
  std::vector<StopCount> stops(report.stops().begin(), report.stops().end());
  std::ranges::stable_sort(stops, std::greater(), &StopCount::nanoseconds);
  return stops;
}

}  // namespace mvx
