#include "leader/link/healer.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/process/detached.h"
#include "base/status.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using wire::FollowerReport;

constexpr auto kFirstPause = seconds(1);
constexpr auto kLongestPauseOfDialling = seconds(4);
// Each snapshot pauses its source, and so the replies.
constexpr auto kLongestPauseOfJoining = seconds(300);
// A follower that is lost sooner than this after it has joined counts as a failed attempt.
constexpr absl::Duration kProbation = absl::Seconds(10);
// A follower waits somewhat longer than this for its greeting.
constexpr auto kLongestWaitForGreeting = seconds(20);
constexpr int kAttemptsToReplace = 3;
constexpr size_t kMaxMembers = 1024;
constexpr size_t kMaxWaitingOrders = 64;

Clock::duration PauseAfter(int failures, Clock::duration longest) {
  return std::min<Clock::duration>(kFirstPause * (1 << std::min(failures, 10)), longest);
}

bool IsInRun(const RunMember& member) {
  return !member.Is(FollowerReport::REMOVED) && !member.Is(FollowerReport::DIVERGED);
}

}  // namespace

Healer::Healer(Bell& bell, Roster& roster, const Join::Parts& parts,
               std::function<void()> start_afresh)
    : bell_(bell),
      roster_(roster),
      parts_(parts),
      start_afresh_(std::move(start_afresh)),
      orders_(bell),
      dialled_(bell) {}

void Healer::Serve(Clock::duration elapsed, uint64_t verified) {
  const Clock::time_point now = Clock::now();
  NoticeLosses(now);
  for (Order& order : orders_.Take()) Obey(std::move(order));
  for (Dialled& dialled : dialled_.Take()) OnDialled(std::move(dialled));
  if (cases_.empty()) return;
  if (join_) {
    const absl::StatusOr<bool> done = join_->Advance(elapsed, verified);
    if (!done.ok()) {
      RunMember& joiner = join_->joiner();
      const bool costly = join_->has_cost_a_pause();
      cases_[&joiner].failed_source = &join_->source();
      joiner.Edit().set_failed_joins(joiner.report().failed_joins() + 1);
      EndJoin(std::string(done.status().message()));
      Fail(joiner, std::string(done.status().message()), costly);
    } else if (*done) {
      Succeed();
    }
  }
  // Pursue may end the case that it is given.
  for (auto next = cases_.begin(); next != cases_.end();) Pursue(*(next++)->first, now);
  ShowProgress(now);
}

void Healer::Obey(Order order) {
  const bool adds = order.kind == Order::Kind::kAdd;
  const absl::StatusOr<RunMember*> member = Find(order.follower, adds);
  const absl::Status outcome = !member.ok() ? member.status()
                               : adds       ? Add(**member, order)
                                            : Remove(**member);
  // An order that has to wait has been moved.
  if (order.on_done == nullptr) return;
  if (outcome.ok()) return order.on_done(outcome);
  order.on_done({outcome.code(), absl::StrCat("cannot ", adds ? "add" : "remove", " follower ",
                                              Escape(order.follower), ": ",
                                              WithRemedy(std::string(outcome.message()), ""))});
}

absl::StatusOr<RunMember*> Healer::Find(const std::string& follower, bool may_be_new) {
  MVX_ASSIGN_OR_RETURN(const FollowerLink link, parts_.options.locate(follower));
  std::list<RunMember>& members = roster_.members();
  const auto found = std::ranges::find(members, link.address, &RunMember::address);
  if (found != members.end()) return &*found;
  if (!may_be_new)
    return absl::NotFoundError(
        "the run has no such follower.\n`mvxctl status` lists those that it has.");
  MVX_RETURN_IF_ERROR(ChooseSource(nullptr).status());
  if (members.size() == kMaxMembers) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the run has had ", kMaxMembers,
                     " addresses already.\nUse one of those again, or restart the program."));
  }
  RunMember& member = members.emplace_back(link, parts_.options.past);
  member.Edit().set_state(FollowerReport::JOINING);
  cases_[&member].before.reset();
  return &member;
}

absl::Status Healer::Add(RunMember& member, Order& order) {
  if (member.Is(FollowerReport::CHECKING)) return absl::OkStatus();
  if (!cases_.contains(&member)) {
    MVX_RETURN_IF_ERROR(ChooseSource(nullptr).status());
    cases_[&member].before = member.report().state();
  }
  Case& affair = cases_[&member];
  if (affair.orders.size() == kMaxWaitingOrders)
    return absl::ResourceExhaustedError("too many commands wait for it already");
  affair.orders.push_back(std::exchange(order, {}));
  affair.next_attempt = {};
  if (std::cmp_greater(std::ranges::count_if(roster_.members(),
                                             [this](RunMember& other) {
                                               return IsInRun(other) || cases_.contains(&other);
                                             }),
                       kMaxFollowers)) {
    Fail(member, absl::StrCat("a run takes at most ", kMaxFollowers, ".\nRemove one first."),
         false);
  }
  return absl::OkStatus();
}

absl::Status Healer::Remove(RunMember& member) {
  if (member.Is(FollowerReport::REMOVED) && !cases_.contains(&member)) return absl::OkStatus();
  // One that is being replaced still stands for one of the minimum.
  if (member.Is(FollowerReport::CHECKING) || member.is_being_replaced) {
    MVX_RETURN_IF_ERROR(roster_.Remove(member));
  }
  if (join_ && &join_->joiner() == &member) EndJoin("an operator has removed it");
  member.Edit().set_state(FollowerReport::REMOVED);
  member.is_being_replaced = false;
  Close(member, absl::AbortedError(absl::StrCat("follower ", member.address(),
                                                " was removed while it was joining.")));
  LogNotice(absl::StrCat("follower ", member.address(), " has been removed."),
            {{"event", "follower_removed"}, {"follower", member.address()}});
  return absl::OkStatus();
}

void Healer::NoticeLosses(Clock::time_point now) {
  if (!parts_.options.bars_joining.empty()) return;
  for (RunMember& member : roster_.members()) {
    if (!member.Is(FollowerReport::LOST) || cases_.contains(&member)) continue;
    const FollowerReport& report = member.report();
    const bool relapsed =
        report.joins() > 1 &&
        absl::Nanoseconds(report.lost_at_unix_ns() - report.joined_at_unix_ns()) < kProbation;
    int& relapses = relapses_[&member];
    relapses = relapsed ? relapses + 1 : 0;
    // An operator may well restart a follower a few times in a row.
    cases_[&member].next_attempt =
        now + PauseAfter(std::max(relapses - 3, 0), kLongestPauseOfJoining);
  }
}

absl::StatusOr<RunMember*> Healer::ChooseSource(const RunMember* shunned) const {
  if (!parts_.options.bars_joining.empty())
    return absl::FailedPreconditionError(parts_.options.bars_joining);
  const Clock::duration timeout = absl::ToChronoNanoseconds(parts_.options.follower_timeout);
  const auto rank = [&](const RunMember& member) {
    const bool checks = member.Is(FollowerReport::CHECKING);
    const bool clones = checks && member.welcome && member.welcome->clones();
    return std::tuple(checks, clones, member.IsConnected(timeout), &member != shunned,
                      member.verified());
  };
  RunMember& best = *std::ranges::max_element(roster_.members(), {}, rank);
  const auto [checks, clones, is_connected, is_fresh, verified] = rank(best);
  if (!checks) {
    return absl::FailedPreconditionError(
        "it would start as a copy of a follower that is checking, and none is left.\nRestart the "
        "program.");
  }
  if (!clones) {
    return absl::FailedPreconditionError(
        "the followers that are checking have a release of mvx that cannot be copied.\nUpgrade "
        "them, and restart the program.");
  }
  if (!is_connected)
    return absl::UnavailableError("no follower that it could copy answers at present.\nTry again.");
  return &best;
}

void Healer::Pursue(RunMember& member, Clock::time_point now) {
  Case& affair = cases_[&member];
  if (affair.channel != nullptr && now - affair.dialled_at > kLongestWaitForGreeting)
    affair.channel = nullptr;
  if (join_ || affair.dial != 0 || now < affair.next_attempt) return;
  const absl::StatusOr<RunMember*> source = ChooseSource(affair.failed_source);
  if (!source.ok()) return Fail(member, std::string(source.status().message()), false);
  if (affair.channel == nullptr) return Dial(member);
  Begin(member, **source, std::move(affair.channel));
}

// Looking up a name cannot be interrupted, so the thread may outlive the run.
void Healer::Dial(RunMember& member) {
  const uint64_t id = cases_[&member].dial = ++last_id_;
  const FollowerLink& way = member.way();
  if (way.respawn) return dialled_.Post({id, way.respawn()});
  absl::Status started = absl::FailedPreconditionError("there is no way to reach it");
  if (way.redial)
    started =
        StartDetached([id, dial = way.redial, post = dialled_.Slit()] { post({id, dial("")}); });
  if (!started.ok()) dialled_.Post({id, started});
}

void Healer::OnDialled(Dialled dialled) {
  const auto found =
      std::ranges::find(cases_, dialled.id, [](const auto& entry) { return entry.second.dial; });
  if (found == cases_.end()) return;
  auto& [member, affair] = *found;
  affair.dial = 0;
  if (!dialled.channel.ok())
    return Fail(*member, std::string(dialled.channel.status().message()), false);
  affair.channel = *std::move(dialled.channel);
  affair.dialled_at = Clock::now();
}

void Healer::Begin(RunMember& member, RunMember& source, std::unique_ptr<Channel> channel) {
  start_afresh_();
  member.Connect(bell_, std::move(channel), source.verified());
  FollowerReport& report = member.Edit();
  report.set_state(FollowerReport::JOINING);
  report.clear_snapshot_bytes();
  report.clear_snapshot_size();
  join_.emplace(parts_, ++last_id_, member, source);
  join_began_ = Clock::now();
  LogInfo(absl::StrCat("follower ", member.address(), " is joining, as a copy of ",
                       source.address(), "."),
          {{"event", "follower_joining"}, {"follower", member.address()}});
}

void Healer::ShowProgress(Clock::time_point now) {
  if (now < next_progress_) return;
  next_progress_ = now + milliseconds(500);
  for (const auto& [member, affair] : cases_) {
    if (affair.orders.empty()) continue;
    FollowerReport shown = member->report();
    if (member->line != nullptr) shown.set_lag_bytes(parts_.log.BytesAfter(member->verified()));
    for (const Order& order : affair.orders) order.on_progress(shown);
  }
}

void Healer::Succeed() {
  RunMember& member = join_->joiner();
  LogNotice(absl::StrFormat("follower %s has joined, as a copy of %s (%.1f MiB in %.1f s).",
                            member.address(), join_->source().address(),
                            static_cast<double>(member.report().snapshot_bytes()) / (1 << 20),
                            std::chrono::duration<double>(Clock::now() - join_began_).count()),
            {{"event", "follower_joined"},
             {"follower", member.address()},
             {"source", join_->source().address()}});
  join_.reset();
  member.BeginChecking();
  Close(member, absl::OkStatus());
}

void Healer::EndJoin(const std::string& reason) {
  RunMember& joiner = join_->joiner();
  join_.reset();
  joiner.Dismiss(reason);
}

void Healer::Fail(RunMember& member, const std::string& cause, bool costly) {
  Case& affair = cases_[&member];
  const std::string text =
      absl::StrCat("follower ", member.address(), " cannot join: ", WithRemedy(cause, ""));
  const absl::Status answer = absl::UnavailableError(text);
  // A follower that is down is dialled every few seconds.
  if (member.report().join_problem() != FirstLine(cause))
    LogWarning(text, {{"event", "join_failed"}, {"follower", member.address()}});
  member.Edit().set_join_problem(FirstLine(cause));
  if (!affair.before) {
    Close(member, answer);
    roster_.members().remove_if([&](const RunMember& other) { return &other == &member; });
    return;
  }
  member.Edit().set_state(*affair.before);
  if (affair.before != FollowerReport::LOST || !parts_.options.bars_joining.empty())
    return Close(member, answer);
  for (const Order& order : std::exchange(affair.orders, {})) order.on_done(answer);
  affair.channel = nullptr;
  affair.pauses = costly ? affair.pauses + 1 : affair.pauses;
  affair.next_attempt =
      Clock::now() + (costly ? PauseAfter(affair.pauses - 1, kLongestPauseOfJoining)
                             : PauseAfter(affair.failures, kLongestPauseOfDialling));
  affair.failures = std::min(affair.failures + 1, 1000);
  if (affair.failures >= kAttemptsToReplace) roster_.GiveUpOn(member, cause);
}

void Healer::Close(RunMember& member, const absl::Status& answer) {
  const auto closed = cases_.extract(&member);
  if (closed.empty()) return;
  for (const Order& order : closed.mapped().orders) order.on_done(answer);
}

void Healer::Finish() {
  const absl::Status ended = absl::AbortedError("the program has ended, or is being restarted.");
  for (const Order& order : orders_.Take()) order.on_done(ended);
  if (join_) EndJoin("");
  while (!cases_.empty()) {
    auto& [member, affair] = *cases_.begin();
    member->Edit().set_state(affair.before.value_or(FollowerReport::STOPPED));
    Close(*member, ended);
  }
}

}  // namespace mvx
