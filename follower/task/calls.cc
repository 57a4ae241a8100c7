// How a following thread checks and replays a call that has stopped in the monitor.

#include <sys/mman.h>

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agents/abi/local.h"
#include "agents/abi/turn.h"
#include "follower/task/divergence.h"
#include "follower/task/mirror.h"
#include "follower/task/task.h"
#include "kernel/clone.h"
#include "kernel/marshal/clock_record.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/text.h"
#include "kernel/marshal/unread.h"
#include "kernel/memory_calls.h"
#include "kernel/syscalls/results.h"

namespace mvx {

namespace {

Phase WaitFor(FollowerTask& task, CallStep step) {
  task.state().step = step;
  return Phase::kCall;
}

// A call whose entry asks for attention did not run on the leader, and so does nothing here.
Handling HandlingOf(const RemoteCall& call, uint8_t entry_flags) {
  const bool ran = call.row() != nullptr && !(entry_flags & RecordHeader::kAttention);
  return ran ? call.row()->handling : Handling::kRefused;
}

// Only the leader's monitor may publish such a call. The leader's variant can forge its agent's
// records, and must not get a follower to map memory, say, that way.
bool NeedsMonitor(const RemoteCall& call) {
  const Syscall* row = call.row();
  return HandlingOf(call, 0) != Handling::kLeader &&
         !(row != nullptr && row->is_local && IsPlain(*row, call.call()));
}

std::string EntryText(FollowerTask& task, const RemoteCall& call) {
  return FormatRecord(call.Entry(task.variant().layout(), 0));
}

[[noreturn]] void DivergeAtOutput(FollowerTask& task, const RemoteCall& call) {
  DivergeAt(task, DivergenceKind::kData,
            absl::StrCat("cannot take the output of ", EntryText(task, call)));
}

Phase PlanCall(FollowerTask& task, const Call& call, SegmentBuffers* segments) {
  Handoff& handoff = task.slot().handoff;
  const Handoff::Stage stage = task.hello().uses_agent()
                                   ? std::exchange(handoff.stage, Handoff::kUntouched)
                                   : Handoff::kUntouched;
  if (stage == Handoff::kReturned) {
    task.Return(call, handoff.result);
    return Phase::kInterlude;
  }
  ThreadState& state = task.state();
  state.guards.OnCall(task.tracee(), call.number);
  state.plan = RemoteCall(task.tracee(), FindRow(call), call, segments, kFirstSendLimit).TakePlan();
  task.CheckPlan(state.plan.summary);
  state.entry_flags = handoff.entry_flags;
  return WaitFor(task, stage == Handoff::kEntered ? CallStep::kAgentResult : CallStep::kEntry);
}

bool HasSameIdPlaces(FollowerTask& task, const RemoteCall& call) {
  const auto& leaders = task.stream().event()->id_places();
  const auto as_leaders = [&](uint64_t own) {
    return OnWire(task.variant().layout().ToLeader(own));
  };
  return leaders.empty() ||
         std::ranges::equal(IdPlaces(call.row(), call.call()), leaders, {}, as_leaders);
}

// For a call that the leader's agent has put into one record, and this one's has left.
bool TakeClock(FollowerTask& task, RemoteCall& call) {
  const std::string_view record = task.stream().record();
  const std::optional<ClockRecord> leaders = ClockRecord::In(record.data(), record.size());
  if (!leaders ||
      leaders->question() != ClockRecord::QuestionOf(call.call(), task.variant().layout()))
    return false;
  if (!task.tracee().Write(ClockRecord::OutputOf(call.call()), leaders->time()))
    DivergeAtOutput(task, call);
  task.stream().Pop();
  task.Return(call.call(), 0);
  return true;
}

Phase MatchEntry(FollowerTask& task, RemoteCall& call) {
  task.mode().EnterMonitor(true);
  const wire::Event& event = task.AwaitEvent();
  if (TakeClock(task, call)) return Phase::kProgram;
  call.SetRow(FindRow(call.call(), static_cast<RowChoice>(event.row_choice())));
  call.SetSendLimit(event.send_limit());
  task.CheckPlan(call.summary());
  const bool by_agent = task.stream().event() == nullptr;
  const std::string_view leaders = task.stream().record();
  uint8_t& flags = task.state().entry_flags;
  flags = leaders.empty() ? 0 : Load<RecordHeader>(leaders.data()).flags;
  flags &= by_agent ? kAgentEntryFlags : ~RecordHeader::kResult;
  if (!leaders.empty() && IsExemptEntry(Load<RecordHeader>(leaders.data()))) call.Exempt();
  const std::string own = call.Entry(task.variant().layout(), flags);
  if (!EntriesAgree(own, leaders) || (by_agent && NeedsMonitor(call)))
    DivergeAtCall(task, call, own);
  if (!by_agent && !HasSameIdPlaces(task, call)) DivergeAtIdPlace(task, own);

  const bool exits = HandlingOf(call, flags) == Handling::kExitThread;
  if (exits) {
    // Do this first: once the entry is verified the leader's thread ends, and the next one runs.
    task.DoExitDuties();
    task.mode().ReleaseClocks();
  }
  task.stream().Pop();
  const bool yields = flags & RecordHeader::kYields;
  if (!by_agent || yields) task.mode().BeginCall(yields);
  if (RunsWithoutTurn(flags, by_agent, task.mode().parallel())) task.GiveUpTurn();
  if (exits) {
    task.state().doomed = true;
    task.tracee().Run(call.call());
  }
  return WaitFor(task, CallStep::kOutcome);
}

class CookieTranslator {
 public:
  explicit CookieTranslator(FollowerTask& task)
      : task_(task), layout_(task.variant().layout()), cookies_(task.space_state().cookies) {}

  bool Translate(Field::Kind kind, uint64_t& value) const {
    const auto own = kind == Field::kCookie ? cookies_.find(value) : cookies_.end();
    value = own != cookies_.end() ? own->second : layout_.FromLeader(LeaderAddress(value));
    return true;
  }

  // Programs often set only half of a cookie, and the rest is whatever was on the stack.
  bool Register(uint64_t leaders, uint64_t own) {
    if (layout_.FromLeader(LeaderAddress(leaders)) == own) {
      cookies_.erase(leaders);
    } else {
      cookies_[leaders] = own;
    }
    task_.space().page().cookies_differ = !cookies_.empty();
    return true;
  }

 private:
  FollowerTask& task_;
  const Layout& layout_;
  absl::flat_hash_map<uint64_t, uint64_t>& cookies_;
};

// Overwrites the byte at `offset` in the data of all outputs together.
void SetDataByte(std::span<uint8_t> outputs, uint64_t offset, uint8_t value) {
  while (outputs.size() >= 4) {
    const size_t size = std::min<size_t>(Load<uint32_t>(outputs.data()), outputs.size() - 4);
    if (offset < size) {
      outputs[4 + offset] = value;
      return;
    }
    offset -= size;
    outputs = outputs.subspan(4 + size);
  }
}

// Writes the outputs of the leader's call to the variant, with its own addresses and cookies in
// place of the leader's. Fails if they do not fit the call or its memory.
bool DeliverOutputs(FollowerTask& task, RemoteCall& call, std::span<uint8_t> outputs,
                    const wire::Result& result) {
  for (const wire::TextAddress& text : result.text_addresses()) {
    const std::string digits =
        absl::StrFormat("%012x", task.variant().layout().FromLeader(LeaderAddress(text.address())));
    for (size_t i = 0; i < digits.size(); ++i) SetDataByte(outputs, text.offset() + i, digits[i]);
  }
  for (const wire::TextAddress& word : result.word_addresses()) {
    const uint64_t own = task.variant().layout().FromLeader(LeaderAddress(word.address()));
    for (size_t i = 0; i < sizeof own; ++i) SetDataByte(outputs, word.offset() + i, own >> 8 * i);
  }
  CookieTranslator translator(task);
  return ApplyOutputs(call, outputs, translator);
}

// For a local call that the follower's agent has left. The leader's variant can forge the result,
// so that gives only the address of a mapping, which replaces nothing.
int64_t RepeatLocalCall(FollowerTask& task, const RemoteCall& call, int64_t leaders) {
  const Handling handling = call.row()->handling;
  Call real = MemoryCall(call.row(), call.call()).Normalized().call;
  if (handling == Handling::kMap) {
    real.args[0] = task.variant().layout().FromLeader(LeaderAddress(leaders));
    real.args[3] |= MAP_FIXED_NOREPLACE | MAP_NORESERVE;
  }
  int64_t own = -EINVAL;
  if (handling == Handling::kMap ? kLeaderData.Contains(leaders) : leaders == 0) {
    own = handling == Handling::kSignalMask     ? task.signals().ChangeMask(call)
          : handling == Handling::kSignalAction ? task.signals().ChangeAction(call, true)
                                                : task.tracee().Run(real);
  }
  if (IsError(own))
    DivergeAt(task, DivergenceKind::kSync, absl::StrCat("cannot repeat ", EntryText(task, call)));
  return own;
}

Phase TakeResult(FollowerTask& task, RemoteCall& call) {
  if (task.scope().LeavesAt(wire::GateLeave::CALL)) return Phase::kProgram;
  const wire::Result& result = task.AwaitEvent().result();
  const uint8_t flags = task.state().entry_flags;
  std::string record(task.stream().record());
  const size_t offset = OutputsOffset(flags);
  if (record.size() < offset ||
      !(Load<RecordHeader>(record.data()).flags & RecordHeader::kResult)) {
    DivergeAt(task, DivergenceKind::kSync,
              absl::StrCat("waits for the result of ", CallName(call.call().number)));
  }
  const auto header = Load<ResultHeader>(record.data());
  if (RunsWithoutTurn(flags, task.stream().event() == nullptr, task.mode().parallel()))
    task.RestUntilTurn(Load<uint32_t>(&record[sizeof header]));
  const bool is_local =
      task.stream().event() == nullptr && call.row() != nullptr && call.row()->is_local;
  const std::optional<int64_t> value =
      is_local ? RepeatLocalCall(task, call, header.value)
      : HandlingOf(call, flags) != Handling::kRefused
          ? MirrorCall(task, call, OwnResult(header, call.regions()), result)
          : header.value;
  if (!is_local && !DeliverOutputs(task, call, BytesOf(record).subspan(offset), result))
    DivergeAtOutput(task, call);
  task.stream().Pop();
  if (value) task.Return(call.call(), *value);
  return InterludeIf(header.record.flags & RecordHeader::kAttention);
}

Phase TakeOutcome(FollowerTask& task, RemoteCall& call) {
  const wire::Event& next = task.AwaitEvent();
  const Handling handling = HandlingOf(call, task.state().entry_flags);
  if (handling == Handling::kExec && (next.has_exec_begun() || next.has_exec())) {
    MirrorExec(task, StubCall(task));
    return Phase::kProgram;
  }
  if (handling != Handling::kClone || !next.has_spawn()) return TakeResult(task, call);
  MirrorSpawn(task, call.call());
  return WaitFor(task, CallStep::kResult);
}

Phase TakeStep(FollowerTask& task, const Call& call) {
  const std::unique_ptr<SegmentBuffers> segments =
      task.space_state().has_segments() ? task.owner().shared_memory().BuffersOf(task) : nullptr;
  RemoteCall remote(task.tracee(), task.state().plan, segments.get());
  switch (task.state().step) {
    case CallStep::kStopped:
      return PlanCall(task, call, segments.get());
    case CallStep::kEntry:
      return MatchEntry(task, remote);
    case CallStep::kAgentResult:
      task.AwaitEvent();
      if (task.stream().event() != nullptr || NeedsMonitor(remote))
        DivergeAt(task, DivergenceKind::kSync, EntryText(task, remote));
      return TakeResult(task, remote);
    case CallStep::kOutcome:
      return TakeOutcome(task, remote);
    case CallStep::kResult:
      return task.FollowTurn() ? Phase::kCall : TakeResult(task, remote);
    case CallStep::kFirstTurn:
      task.Expect(wire::Event::kTurn);
      task.FollowTurn();
  }
  return Phase::kProgram;
}

}  // namespace

// Takes the call one step further: see CallStep. Returns Phase::kCall until the call has ended.
Phase FollowerTask::OnCall(const Call& call) {
  const Phase next = TakeStep(*this, call);
  if (next != Phase::kCall) {
    state_.step = CallStep::kStopped;
    state_.plan = {};
  }
  return next;
}

}  // namespace mvx
