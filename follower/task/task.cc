#include "follower/task/task.h"

#include <linux/sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agents/embedded.h"
#include "follower/follower.h"
#include "follower/memory/mirror.h"
#include "follower/partial/replica.h"
#include "follower/shm/memory.h"
#include "follower/task/divergence.h"
#include "follower/task/mirror.h"
#include "follower/task/outputs.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/text.h"
#include "kernel/proc.h"
#include "kernel/robust_list.h"
#include "monitor/patching/instructions.h"
#include "monitor/patching/late_patches.h"
#include "monitor/patching/patches.h"
#include "monitor/task/spin.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;

// A host may be this many times slower than the leader's.
constexpr int kSlowness = 10;

}  // namespace

FollowerTask::FollowerTask(Follower& follower, ThreadId id, pid_t tid)
    : Task(follower, id, tid), follower_(follower), stream_(follower.StreamOf(id)) {
  // Only the leader's signals count.
  tracee().set_signal_handler([](const siginfo_t& /*info*/) { return 0; });
  if (follower.hello().has_partial()) replica_ = std::make_unique<Replica>(*this);
}

FollowerTask::~FollowerTask() { End(); }

void FollowerTask::ConfigureSlot(Slot& slot) {
  if (notes_ == nullptr) notes_ = std::make_shared<FollowerSpace>();
  space().page().cookies_differ = !notes_->inherited.cookies.empty();
  slot.shm.pointers = follower_.hello().shm().pointers();
  stream_.Attach(&slot);
  follower_.NoteTurn(space().turn());
}

void FollowerTask::LeaveSpace() {
  stream_.Attach(nullptr);
  notes_ = nullptr;
  Task::LeaveSpace();
}

void FollowerTask::BeginFirst() {
  Begin([this] {
    for (Stop stop = tracee().Await(); stop != Stop::kSyscall;) stop = tracee().Resume();
    MirrorExec(*this, tracee().call());
    Live();
  });
}

void FollowerTask::BeginChild(FollowerTask& parent, const CloneRequest& request,
                              ChildResources resources, int32_t own_tid) {
  notes_ = parent.notes_;
  if (!(request.flags & CLONE_VM)) {
    notes_ = std::make_shared<FollowerSpace>();
    notes_->inherited = parent.notes_->inherited;
  }
  exit_duties_.tid = own_tid;
  if (request.flags & CLONE_CHILD_CLEARTID) exit_duties_.clear_tid = request.child_tid;
  const bool takes_turns = resources.space->turn() == parent.space().turn();
  BeginAsChild(parent, request, std::move(resources), [this, takes_turns, request] {
    if ((request.flags & CLONE_CHILD_SETTID) && !(request.flags & CLONE_VM)) {
      tracee().Write(request.child_tid, exit_duties_.tid);
    }
    if (takes_turns) {
      Expect(wire::Event::kTurn);
      FollowTurn();
    }
    Live();
  });
}

void FollowerTask::DoExitDuties() {
  const ExitDuties exit_duties = std::exchange(exit_duties_, {.tid = exit_duties_.tid});
  AbandonRobustMutexes(tracee().tid(), exit_duties.robust_list, exit_duties.tid);
  const int32_t none = 0;
  if (exit_duties.clear_tid != 0)
    WriteProcessMemory(tracee().tid(), exit_duties.clear_tid, &none, sizeof none);
}

void FollowerTask::Reject(const std::string& what) {
  Fail(absl::StrCat("the leader sent ", what, ".\nInstall the same release of mvx on both hosts."));
}

void FollowerTask::AwaitEvent() {
  while (stream_.empty()) Fiber::Park();
}

const wire::Event& FollowerTask::Expect(wire::Event::KindCase kind) {
  AwaitEvent();
  const wire::Event* event = stream_.event();
  // The leader's variant can forge its agent's records, so this is a divergence and no accident.
  if (event == nullptr || event->kind_case() != kind)
    DivergeAt(*this, DivergenceKind::kSync, "waits for the leader's monitor");
  return *event;
}

bool FollowerTask::FollowTurn() {
  AwaitEvent();
  const wire::Event* event = stream_.event();
  if (event != nullptr && event->has_yield()) {
    ordering().Release();
    GiveUpTurn();
  } else if (event != nullptr && event->has_turn()) {
    AwaitTurn(event->turn());
  } else {
    return false;
  }
  stream_.Pop();
  return true;
}

void FollowerTask::Live() {
  for (;;) {
    if (replica_ != nullptr) replica_->AwaitEntry();
    Depart(*this);
    stream_.set_paused(guards_.exchanged() ||
                       !(follower_.hello().uses_agent() || follower_.hello().parallel()));
    follower_.Sync(stream_);
    LeaveLateJump(*this);
    in_program_ = true;
    const Stop stop = tracee().Resume();
    in_program_ = false;
    follower_.Sync(stream_);
    if (replica_ != nullptr && replica_->OnStop(stop)) continue;
    if (stop == Stop::kSyscall) {
      OnCall(tracee().call());
    } else if (stop == Stop::kForeignSyscall) {
      OnCall({static_cast<uint32_t>(tracee().call().number) | kForeignCallBit});
    } else if (stop == Stop::kInterrupt) {
      OnInterrupt();
    } else if (const siginfo_t info = tracee().SignalInfo(); IsFault(info)) {
      OnFault(info);
    }
  }
}

void FollowerTask::OnCall(const Call& call) {
  const Handoff::Stage handoff = follower_.hello().uses_agent()
                                     ? std::exchange(slot().handoff.stage, Handoff::kUntouched)
                                     : Handoff::kUntouched;
  if (handoff == Handoff::kReturned) {
    Return(call, slot().handoff.result);
    return Interlude();
  }
  guards_.OnCall(tracee(), call.number);
  FollowerSegmentMemory segments(*this);
  RemoteCall remote(tracee(), FindRow(call), call, &segments);
  if (remote.summary().overflowed) Fail("out of memory for the arguments of a call");
  if (handoff == Handoff::kEntered) {
    // The agent verifies only what the leader's agent published, and that has no effect here.
    AwaitEvent();
    if (stream_.event() != nullptr || remote.row() == nullptr ||
        remote.row()->handling != Handling::kLeader) {
      DivergeAt(*this, DivergenceKind::kSync, FormatRecord(remote.Entry(monitor().layout(), 0)));
    }
    return TakeResult(remote, slot().handoff.entry_flags);
  }

  Arrive(*this);
  const uint8_t flags = MatchEntry(remote);
  const bool by_monitor = stream_.event() != nullptr;
  const bool runs = remote.row() != nullptr && !(flags & RecordHeader::kAttention);
  const Handling handling = runs ? remote.row()->handling : Handling::kRefused;
  // Once this entry is verified the leader's thread ends, and the next thread looks at all this.
  if (handling == Handling::kExitThread) {
    DoExitDuties();
    ordering().Release();
  }
  stream_.Pop();
  const bool yields = flags & RecordHeader::kYields;
  if (ordering().active() && (by_monitor || yields)) ordering().wall().BeginCall(yields);
  if (yields && (by_monitor || !ordering().active())) GiveUpTurn();
  if (handling == Handling::kExitThread) {
    Doom();
    tracee().Run(call);
  }
  if (handling == Handling::kClone || handling == Handling::kExec) AwaitEvent();
  const wire::Event* next = stream_.empty() ? nullptr : stream_.event();
  if (handling == Handling::kExec && next != nullptr && next->has_exec())
    return MirrorExec(*this, StubCall(*this));
  if (handling == Handling::kClone && next != nullptr && next->has_spawn()) {
    MirrorSpawn(*this, call);
    while (FollowTurn()) {
    }
  }
  TakeResult(remote, flags);
}

// Returns the flags of the leader's entry.
uint8_t FollowerTask::MatchEntry(const RemoteCall& call) {
  AwaitEvent();
  const std::string_view leaders = stream_.record();
  const bool by_monitor = stream_.event() != nullptr;
  uint8_t flags = leaders.empty() ? 0 : Load<RecordHeader>(leaders.data()).flags;
  flags &= by_monitor ? ~RecordHeader::kResult : kAgentEntryFlags;
  const std::string own = call.Entry(monitor().layout(), flags);
  const bool has_effect_here = call.row() == nullptr || call.row()->handling != Handling::kLeader;
  if (own != leaders || (has_effect_here && !by_monitor)) DivergeAtCall(*this, call, own);
  return flags;
}

void FollowerTask::TakeResult(RemoteCall& call, uint8_t entry_flags) {
  if (replica_ != nullptr && replica_->LeavesAt(wire::GateLeave::CALL)) return;
  AwaitEvent();
  std::string record(stream_.record());
  const size_t offset = OutputsOffset(entry_flags);
  if (record.size() < offset ||
      !(Load<RecordHeader>(record.data()).flags & RecordHeader::kResult)) {
    DivergeAt(*this, DivergenceKind::kSync,
              absl::StrCat("waits for the result of ", CallName(call.call().number)));
  }
  const auto header = Load<ResultHeader>(record.data());
  // In the parallel modes agents know nothing of the turn.
  if ((entry_flags & RecordHeader::kYields) &&
      (stream_.event() != nullptr || !ordering().active())) {
    AwaitTurn(Load<uint32_t>(&record[sizeof header]));
  }
  const wire::Result& result =
      stream_.event() != nullptr ? stream_.event()->result() : wire::Result::default_instance();
  const bool ran = call.row() != nullptr && !(entry_flags & RecordHeader::kAttention);
  const std::optional<int64_t> value =
      ran ? MirrorWithSegments(*this, call, header.value, result) : header.value;
  if (!DeliverOutputs(*this, call, BytesOf(record).subspan(offset), result)) {
    DivergeAt(*this, DivergenceKind::kData,
              absl::StrCat("cannot take the output of ",
                           FormatRecord(call.Entry(monitor().layout(), 0))));
  }
  stream_.Pop();
  if (value) Return(call.call(), *value);
  if (header.record.flags & RecordHeader::kAttention) Interlude();
}

void FollowerTask::Interlude() {
  for (;; stream_.Pop()) {
    if (replica_ != nullptr && replica_->LeavesAt(wire::GateLeave::INTERLUDE)) return;
    while (FollowTurn()) {
    }
    const wire::Event* event = stream_.event();
    if (event != nullptr && event->has_patch()) {
      MirrorPatch(*this, event->patch());
    } else if (event != nullptr && event->has_signal()) {
      siginfo_t info = {};
      if (event->signal().info().size() != sizeof info) Reject("a damaged signal");
      memcpy(&info, event->signal().info().data(), sizeof info);
      if (info.si_code == SI_TIMER || info.si_code == SI_QUEUE || info.si_code == SI_MESGQ) {
        info.si_ptr = reinterpret_cast<void*>(
            monitor().layout().FromLeader(LeaderAddress(reinterpret_cast<uint64_t>(info.si_ptr))));
      }
      signals().StopForSignal();
      EnterHandler(info, event->signal().mask(), event->signal().frame());
    } else {
      Expect(wire::Event::kProceed);
      SettleInterruption(nullptr);
      return stream_.Pop();
    }
  }
}

void FollowerTask::EnterHandler(const siginfo_t& info, uint64_t mask, uint64_t leaders_frame) {
  if (!IsSignal(info.si_signo) || process().actions->Of(info.si_signo) != Disposition::kHandle ||
      !signals().EnterHandler(info, mask) ||
      !signals().MoveFrame(monitor().layout().FromLeader(LeaderAddress(leaders_frame)))) {
    DivergeAt(*this, DivergenceKind::kSignal, "cannot enter the handler on the same stack");
  }
  ordering().EnterHandler(info.si_signo, regs().rsp);
}

void FollowerTask::OnFault(siginfo_t info) {
  if (RecoverAgentFault(info) || FollowRedirect(*this, info)) return;
  if (AgentOffset() == AgentOffsets().out_of_step) DivergeOutOfStep(*this);
  Arrive(*this);
  if (OnSegmentFault(info)) return;
  const Layout& layout = monitor().layout();
  const std::optional<TrappedInstruction> trapped = FindTrappedInstruction(*this, info);
  AwaitEvent();
  const wire::Event& event =
      stream_.event() != nullptr ? *stream_.event() : wire::Event::default_instance();
  if (trapped) {
    const wire::Instruction& instruction = event.instruction();
    const uint32_t leaf =
        trapped == TrappedInstruction::kCpuid ? static_cast<uint32_t>(regs().rax) : 0;
    if (LeaderAddress(instruction.address()) != layout.ToLeader(regs().rip) ||
        instruction.leaf() != leaf || instruction.results_size() != 4) {
      if (trapped == TrappedInstruction::kCheckpoint) DivergeOutOfStep(*this);
      DivergeAt(*this, DivergenceKind::kCall,
                trapped == TrappedInstruction::kCpuid ? "cpuid" : "rdtsc");
    }
    CompleteInstruction(*this, *trapped,
                        std::span<const uint32_t, 4>(instruction.results().data(), 4));
    const bool attention = instruction.attention();
    stream_.Pop();
    if (attention) Interlude();
    return;
  }
  const wire::Fault& fault = event.fault();
  if (fault.signal() != info.si_signo ||
      LeaderAddress(fault.instruction()) != layout.ToLeader(regs().rip) ||
      LeaderAddress(fault.address()) != layout.ToLeader(reinterpret_cast<uint64_t>(info.si_addr))) {
    DivergeAtFault(*this, info);
  }
  const bool handled = fault.frame() != 0;
  if (handled) EnterHandler(info, signals().mask(), fault.frame());
  stream_.Pop();
  if (!handled) Fiber::Abandon();
}

void FollowerTask::Watch(Clock::time_point now) {
  constexpr auto kSpinInterval = milliseconds(1);
  constexpr auto kCheckInterval = milliseconds(200);
  if (deadlock_.Look(*this, now) && in_program_) tracee().Interrupt();
  const bool progressed =
      stream_.progress() != std::exchange(watched_progress_, stream_.progress());
  if (progressed || stream_.empty() || !in_program_) {
    stalled_since_ = now;
    stalled_cpu_.reset();
    return;
  }
  if (now < next_watch_) return;
  if (stream_.event() != nullptr && stream_.event()->has_spin()) {
    next_watch_ = now + std::max<Clock::duration>(kSpinInterval, (now - stalled_since_) / 4);
    tracee().Interrupt();
  }
  if (now - stalled_since_ < kCheckInterval) return;
  next_watch_ = std::max(next_watch_, now + kCheckInterval);
  // Processor time, so that neither a busy host nor waiting for the turn counts.
  const absl::Duration used = ThreadCpuTime(tracee().tid());
  if (!stalled_cpu_) stalled_cpu_ = used;
  const absl::Duration allowed =
      kSlowness * absl::Milliseconds(stream_.cpu_ms()) + absl::Seconds(3);
  if (used - *stalled_cpu_ > allowed) {
    overdue_ = true;
    tracee().Interrupt();
  }
}

void FollowerTask::OnInterrupt() {
  if (stream_.empty()) return;
  if (deadlock_.found()) DivergeByDeadlock(*this);
  if (std::exchange(overdue_, false) && stream_.progress() == watched_progress_)
    DivergeByTimeout(*this);
  if (stream_.event() == nullptr || !stream_.event()->has_spin() || AgentOffset()) return;
  // A search that keeps failing is no progress, and has to end as a timeout.
  in_program_ = true;
  const bool joined = JoinSpin(*this, stream_.event()->spin());
  in_program_ = false;
  if (!joined) return;
  stream_.Pop();
  Interlude();
}

}  // namespace mvx
