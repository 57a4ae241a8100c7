#include "leader/task/task.h"

#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "agents/abi/local.h"
#include "agents/abi/turn.h"
#include "kernel/clone.h"
#include "kernel/marshal/clock_record.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"
#include "kernel/proc.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/results.h"
#include "leader/patching/syscall_sites.h"

namespace mvx {

namespace {

// Null if the record names none.
const Syscall* RowOfEntry(std::string_view record) {
  const auto header = Load<RecordHeader>(record.data());
  Call call = {header.number};
  record.substr(sizeof header, 8 * size_t{header.arg_count})
      .copy(reinterpret_cast<char*>(call.args), sizeof call.args);
  return FindRow(call);
}

// Without an agent a new address space needs none of the monitor's state, and so loses the means to
// forge a turn. With one it must not change its permits.
void ProtectSharedState(LeaderTask& task) {
  const Zone& zone = task.variant().zone();
  if (task.settings().uses_rings()) {
    task.space().page().permits.takes_local_calls = task.settings().takes_local_calls();
    const Call seal = {SYS_mprotect, {zone.process_page(), sizeof(Permits), PROT_READ}};
    if (task.tracee().Run(seal) != 0) task.Fail("cannot protect the agent's state");
    return;
  }
  task.Check(MapFixed(task.tracee(), {zone.run_page(), zone.slot(1)}, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
}

}  // namespace

LeaderTask::LeaderTask(Variant& variant, const Parts& parts, ThreadId id, pid_t tid)
    : RunningTask(variant, id, tid), parts_(parts) {
  tracee().set_signal_handler([this](const siginfo_t& info) { return deferred_.Receive(info); });
  // Stopped with the turn, it would stop the other processes too, and the one that continues it.
  // They cannot tell that it runs on to its next call, since they run only after that.
  tracee().set_stop_guard([this] {
    if (!OthersRelyOn(*this) || !SharesWithOtherProcess()) return true;
    watchdog_.must_yield = true;
    UpdateAttention();
    return false;
  });
}

LeaderTask::~LeaderTask() {
  End();
  parts_.inputs.End(id());
  parts_.rings.Forget(id());
}

void LeaderTask::ConfigureSlot(Slot& slot) {
  if (space_state_ == nullptr) {
    space_state_ = std::make_shared<LeaderSpace>();
    descriptors_ = std::make_shared<DescriptorTable>(parts_.outputs, space().page());
    scratch_ = std::make_shared<ScratchPool>();
  }
  slot.policy.ring_bit = ActiveRings::BitOf(id());
  slot.policy.uses_hints = uses_hints();
  slot.policy.queued_files = parts_.outputs.queued_files();
  slot.policy.may_change_mask = deferred_.empty();
  slot.policy.ring_limit = settings().ring_limit;
  parts_.shared_memory.ConfigureSlot(slot);
  ring_ = {};
  rests_in_call_ = false;
}

void LeaderTask::SetOwnFilter(OwnFilter filter) {
  own_filter_ = std::move(filter);
  if (own_filter_.chain == nullptr || !has_space()) return;
  for (uint32_t number = 0; number < Permits::kCalls; ++number) {
    if (!own_filter_.chain->AlwaysAllows(number)) space().page().permits.is_filtered[number] = true;
  }
}

bool LeaderTask::Handles(int signal) {
  return process().actions->Of(signal) == Disposition::kHandle &&
         !(signals().mask() & SignalBit(signal));
}

const Syscall* LeaderTask::RowOf(const Call& call) {
  const Syscall* row =
      FindRow(call, settings().has_revisions ? RowChoice::kRevised : RowChoice::kFormer);
  if (row == nullptr || !row->is_revised) return row;
  // The plan of a call cannot be shortened there.
  if (row->bound != Bound::kNone && space_state().has_segments())
    return FindRow(call, RowChoice::kFormer);
  // The permissions of the link show the descriptor's mode.
  const bool reads = row->effect == Effect::kSplicesMemory &&
                     IsReadOnly(tracee().tid(), static_cast<int>(call.args[0]));
  return reads ? FindRow(call, RowChoice::kReading) : row;
}

void LeaderTask::LeaveSpace() {
  if (!has_space()) return;
  Drain();
  mode().OnLeaveSpace();
  space_state_ = nullptr;
  descriptors_ = nullptr;
  scratch_ = nullptr;
  const std::shared_ptr<TurnGroup> group = space().turn();
  Task::LeaveSpace();
  parts_.repairs.OnDeparture(group);
}

// The kernel is about to mark the thread's robust mutexes as abandoned. Other processes must see
// that at the same point in every variant, so it waits until its process has the turn.
void LeaderTask::OnDying() {
  call_ = nullptr;
  in_program_ = watchdog_.in_call = false;
  if (!SharesWithOtherProcess()) return Task::OnDying();
  Begin([this] {
    mode().AwaitTimeToDie();
    if (slot().turn.claim == TurnClaim::kClaiming) parts_.repairs.OnDeparture(space().turn());
    if (slot().turn.claim >= TurnClaim::kNone) TakeTicket(*turn().page, slot());
    Fiber::Until([this] {
      return std::ranges::any_of(process().threads, [](Task* thread) { return HasTurn(*thread); });
    });
    Task::OnDying();
  });
}

void LeaderTask::BeginFirst(uint64_t signal_mask, std::function<void(int)> on_failure) {
  Begin([this, signal_mask, on_failure = std::move(on_failure)] {
    for (Stop stop = tracee().Await(); stop != Stop::kSyscall;) {
      stop = tracee().Resume(stop == Stop::kSignal ? tracee().HandleSignal() : 0);
    }
    if (tracee().Start(tracee().call()) != Stop::kExec) {
      on_failure(static_cast<int>(-tracee().Result()));
      Fiber::Abandon();
    }
    signals().SetMask(signal_mask);
    OnNewProgram();
    Live();
  });
}

void LeaderTask::BeginChild(LeaderTask& parent, const CloneRequest& request,
                            ChildResources resources, std::function<void()> on_birth) {
  if (request.flags & CLONE_VM) {
    space_state_ = parent.space_state_;
    scratch_ = parent.scratch_;
    descriptors_ = parent.descriptors_;
    inputs_.ShareSockets(parent.inputs_);
    if ((request.flags & (CLONE_FILES | CLONE_SIGHAND)) == CLONE_FILES) {
      space_state_->has_other_actions = true;
      resources.space->page().permits.ForgetActions();
    }
    descriptors_->SetServes(resources.lease.index,
                            parent.uses_hints() && (request.flags & CLONE_FILES));
  } else {
    space_state_ = std::make_shared<LeaderSpace>(parent.space_state());
    scratch_ = std::make_shared<ScratchPool>();
    descriptors_ = parent.descriptors_->Fork(tracee().tid(), resources.space->page());
  }
  own_filter_ = parent.own_filter_;
  scope_->OnBirth(*parent.scope_, request);
  const bool takes_turns = resources.space->turn() == parent.space().turn();
  BeginAsChild(
      parent, request, std::move(resources),
      [this, takes_turns, forked = !(request.flags & CLONE_VM), on_birth = std::move(on_birth)] {
        on_birth();
        if (forked) {
          ProtectSharedState(*this);
          SetOwnFilter(own_filter_);
        }
        if (takes_turns) TakeTurnAndTell();
        ApplyFaults();
        Live();
      });
}

void LeaderTask::OnNewProgram() {
  call_ = nullptr;
  if (settings().whole) tracee().SetEscort(&variant().escort());
  tracee().Continue();
  tracee().AdoptRegisters();
  wire::Event event;
  *event.mutable_exec() = parts_.calls.PrepareNewProgram(*this);
  descriptors_->OnExec(tracee().tid());
  inputs_.OnNewProgram();
  ProtectSharedState(*this);
  SetOwnFilter(own_filter_);
  ApplyFaults();
  space_state_->memory.shares_memory = settings().always_shares_memory;
  Emit(std::move(event));
  SendAhead();
  deferred_.Update();
}

bool LeaderTask::Watch(Clock::time_point now) {
  if (ended() || !has_space()) return false;
  return scope_->checked() ? watchdog_.Watch(now) : scope_->WatchUnchecked();
}

void LeaderTask::SyncRing(bool resuming) {
  if (!resuming) Drain();
  runs_ = resuming;
  parts_.rings.Activate(id());
}

bool LeaderTask::Drain(bool fails_on_damage) {
  if (!has_space()) return false;
  scope_->BeforeDrain();
  if (!settings().uses_rings()) return false;
  const bool news = has_damaged_ring_ || ring_.HasNews(slot().ring);
  if (news) {
    const auto read = [this](const AgentRecord& record) { return ReadRecord(record); };
    std::optional<AgentRing::Records> records =
        has_damaged_ring_ ? std::nullopt : ring_.Drain(slot().ring, read);
    has_damaged_ring_ = !records;
    if (!records && fails_on_damage) {
      variant().Fail(
          "the program has overwritten the agent's records, so its calls cannot be checked");
    }
    if (!records) return false;
    if (records->count > 0) {
      parts_.link.AddRecords(scope_->stand_in().value_or(id()), std::move(records->bytes),
                             records->count, watchdog_.NoteEvent());
    }
  }
  // All that is published is sent, since a follower may need it to verify what it has. Beyond the
  // allowed lag the room is just not given back, and the agent leaves its calls to the monitor.
  if (!parts_.link.lagging()) ring_.Free(slot().ring);
  // The agent cannot leave a sync op to the monitor, and sleeps until there is room.
  AgentSleep& sleep = slot().sleep;
  if (sleep.sleeping != 0 && ring_.withholds_room()) {
    if (news || !std::exchange(demanded_room_, true)) parts_.link.Demand();
  } else if (sleep.sleeping != 0) {
    demanded_room_ = false;
    sleep.sleeping = 0;
    ++sleep.wakeups;
    SharedFutex(sleep.wakeups, FUTEX_WAKE, 1, 0);
  }
  return news;
}

bool LeaderTask::ReadRecord(const AgentRecord& record) {
  rests_in_call_ = false;
  const bool reads_clock = ClockRecord::In(record.bytes.data(), record.bytes.size()).has_value();
  if (reads_clock || IsCounterRecord(record.bytes.data(), record.bytes.size())) {
    inputs_.PassOver(record.bytes);
    parts_.link.schedule().NoteCall();
    parts_.ledger.CountAgentCalls(reads_clock ? 1 : 0);
    return settings().takes_local_calls();
  }
  if (record.kind != AgentRecord::kUndoNote) inputs_.OnRecord(record.bytes);
  if (record.kind == AgentRecord::kSyncOp) return mode().TakeSyncRecord(record.bytes);
  parts_.link.schedule().NoteCall();
  if (!settings().uses_agent()) return false;
  if (record.kind == AgentRecord::kAccess)
    return parts_.shared_memory.TakeRecord(*this, record.bytes);
  if (record.kind == AgentRecord::kUndoNote) {
    const auto noted = descriptors_->OnUndoNote(record.bytes, record.entry, least_write_);
    write_ = noted.value_or(nullptr);
    return noted.has_value();
  }
  if (record.kind == AgentRecord::kResult) {
    if (write_ == nullptr) return true;
    if (record.bytes.size() < sizeof(ResultHeader)) return false;
    parts_.outputs.journal().OnResult(*std::exchange(write_, nullptr),
                                      Load<ResultHeader>(record.bytes.data()).value);
    return true;
  }
  // Followers would repeat a call that the leader has never made.
  const Syscall* row = RowOfEntry(record.bytes);
  if (row == nullptr || !settings().AgentTakes(*row)) return false;
  if (IsExemptEntry(record.header)) {
    if (!settings().exempts_files) return false;
    parts_.ledger.CountExemptWrite();
  }
  parts_.ledger.CountAgentCalls(1);
  // A send may have a note before its result.
  rests_in_call_ = !row->sends && RunsWithoutTurn(record.header.flags, true, mode().parallel());
  least_write_ = parts_.outputs.journal().covered();
  if (row->effect == Effect::kCloses) descriptors_->OnCloseRecord(record.bytes);
  return !(record.header.flags & RecordHeader::kHeld) ||
         descriptors_->OnHeldRecord(slot_index(), record.bytes, record.file_data);
}

void LeaderTask::Emit(wire::Event event) {
  scope_->Observe(event);
  inputs_.OnEvent(event.has_entry() ? event.entry() : event.result().record());
  if (scope_->checked())
    parts_.link.Add(scope_->stand_in().value_or(id()), std::move(event), watchdog_.NoteEvent());
}

void LeaderTask::EmitRecord(std::string record) {
  inputs_.OnRecord(record);
  parts_.link.AddRecords(id(), std::move(record), 1, watchdog_.NoteEvent());
}

void LeaderTask::Enter(const RemoteCall& call, uint8_t flags) {
  call_ = &call;
  entry_ = call.Entry(variant().layout(), flags | RecordHeader::kStrongDigest);
  wire::Event event;
  event.set_entry(entry_);
  event.set_send_limit(call.send_limit());
  event.set_row_choice(static_cast<uint32_t>(ChoiceOf(call.row())));
  for (const uint64_t place : IdPlaces(call.row(), call.call())) event.add_id_places(place);
  Emit(std::move(event));
  mode().BeginCall(flags & RecordHeader::kYields);
}

const RemoteCall* LeaderTask::CallWithEntry(std::string_view entry) const {
  return !ended() && entry == entry_ ? call_ : nullptr;
}

void LeaderTask::Withdraw(const RemoteCall& call) {
  call_ = nullptr;
  Return(call.call(), kRestartAlways);
}

int64_t LeaderTask::Execute(const Call& call) {
  const Syscall* row = FindRow(call);
  std::optional<RunLedger::OwnTime> blocked;
  if (row != nullptr && row->blocking != Syscall::kNeverBlocks) blocked.emplace(parts_.ledger);
  return interruptions_.Execute(call);
}

uint32_t LeaderTask::TakeTurn() {
  const RunLedger::OwnTime waiting(parts_.ledger);
  const uint32_t ticket = TakeTicket(*turn().page, slot());
  AwaitTurn(ticket);
  return ticket;
}

void LeaderTask::TakeTurnAndTell() {
  wire::Event event;
  event.set_turn(TakeTurn());
  Emit(std::move(event));
}

void LeaderTask::Yield(const std::function<void()>& wait) {
  wire::Event event;
  event.set_yield(true);
  Emit(event);
  mode().ReleaseClocks();
  if (wait) {
    GiveUpTurn();
    wait();
    return TakeTurnAndTell();
  }
  // Queue first, so that the next thread knows from its first call that this one waits.
  event.set_turn(TakeTicket(*turn().page, slot()));
  PassTurn(*turn().page, variant().bell().page());
  const RunLedger::OwnTime waiting(parts_.ledger);
  AwaitTurn(event.turn());
  Emit(event);
}

// The loader's mappings are placed specially, so its calls stay with the monitor.
bool LeaderTask::MayPatchFor(const Syscall& row, uint64_t site) {
  LeaderSpace& state = space_state();
  if (!settings().AgentTakes(row) || !uses_hints() ||
      (row.is_local && state.memory.interpreter.Contains(site))) {
    return false;
  }
  if (state.memory.is_loading) state.NoteLoaderStop(site);
  return state.sites.Count(site, row.is_local ? SyscallSites::kHotLocal : SyscallSites::kHot) &&
         scope_->PrepareToPatch(site);
}

void LeaderTask::SettleFaults() {
  if (const Faults needed = space_state().NeededFaults(settings());
      needed != space().code().faults) {
    space().code().faults = needed;
    wire::Patch patch;
    patch.set_faults_on_cpuid(needed.cpuid);
    patch.set_faults_on_counter(needed.counter);
    Announce(std::move(patch));
    // The others then stop in the monitors before they run the program's code again.
    for (Task* thread : turn().members) static_cast<LeaderTask*>(thread)->UpdateAttention();
  }
  ApplyFaults();
}

void LeaderTask::Complete(const RemoteCall& call, wire::Result result) {
  call_ = nullptr;
  std::string& record = *result.mutable_record();
  auto header = Load<ResultHeader>(record.data());
  const Syscall* row = call.row();
  const bool returned_from_handler = row != nullptr && row->handling == Handling::kSignalReturn;
  // After a handler the registers are those of the place that it interrupted.
  if (!returned_from_handler || header.value != 0) Return(call.call(), header.value);
  LeaderSpace& state = space_state();
  const uint64_t site = regs().rip - kSyscallInstructionSize;
  if (row != nullptr && MayPatchFor(*row, site)) {
    if (auto patch = PatchSyscallSite(*this, state.trampolines, site)) Announce(*std::move(patch));
  }
  SettleFaults();
  // A timer that is quicker than its handler is here must not keep the program from running.
  deferred_.Collect(!returned_from_handler);
  watchdog_.must_yield |= OthersWait(*turn().page) && ++slot().turn.calls >= kCallsPerTurn;
  const bool attention = IsRestart(header.value) || !patches_.empty() || wants_interlude();
  if (attention) header.record.flags |= RecordHeader::kAttention;
  Store(record.data(), header);
  wire::Event event;
  *event.mutable_result() = std::move(result);
  Emit(std::move(event));
  if (attention) Interlude();
}

Phase LeaderTask::Interlude() {
  SettleFaults();
  wire::Event event;
  for (wire::Patch& patch : std::exchange(patches_, {})) {
    *event.mutable_patch() = std::move(patch);
    Emit(event);
  }
  if (scope_->OnInterlude()) return Phase::kProgram;
  const bool yields = watchdog_.TakeYield();
  if (yields && tracee().owes_stop()) {
    Yield([this] { tracee().PayStop(); });
  } else if (yields && OthersWait(*turn().page)) {
    Yield(nullptr);
  }
  // What other threads have sent it meanwhile comes before it can see what else they did.
  if (yields) deferred_.Collect(/*with_timers=*/false);
  ApplyFaults();
  DeliverSignals();
  SettleInterruption(nullptr);
  event.set_proceed(true);
  Emit(event);
  UpdateAttention();
  return Phase::kProgram;
}

void LeaderTask::UpdateAttention() {
  if (!has_space()) return;
  slot().policy.may_change_mask = deferred_.empty();
  slot().attention = wants_interlude() || scope_->wants_attention() || owes_faults();
}

void LeaderTask::ApplyFaults() {
  slot().policy.kernel_clock = space().code().faults.counter ? 0 : space_state().kernel_clock;
  if (!owes_faults()) return;
  FollowFaults();
  UpdateAttention();
}

}  // namespace mvx
