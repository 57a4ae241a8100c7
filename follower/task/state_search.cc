#include "follower/task/state_search.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/random.h"
#include "follower/task/state_match.h"
#include "follower/task/tripwire.h"
#include "kernel/page_io.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "monitor/patching/patches.h"
#include "monitor/task/meeting.h"

namespace mvx {

namespace {

constexpr size_t kWord = sizeof(uint64_t);
// A call leaves the flags there, and those of a thread that has been stepped or stopped differ.
constexpr size_t kR11 = 11;

bool MakesSense(const wire::Meeting& meeting) {
  const auto is_whole = [](const wire::SampledWords& words) {
    return words.values_size() == words.changed_size() &&
           static_cast<size_t>(words.values_size()) <= std::tuple_size_v<PageWords>;
  };
  return is_whole(meeting.registers()) && meeting.registers().values_size() == kRegisterWords &&
         static_cast<size_t>(meeting.memory_size()) <= kMaxMeetingPages &&
         std::ranges::all_of(meeting.memory(), is_whole);
}

// Compares the thread's state with the leader's.
class Comparison {
 public:
  Comparison(Task& task, const wire::Meeting& meeting)
      : task_(task),
        meeting_(meeting),
        match_(task.variant().layout(), {meeting.canary(), meeting.pointer_guard()},
               GuardsOf(task.tracee())) {}

  // If they are not equal, condition() may say what has to change.
  Arrival Run() {
    differs_ = has_residue_ = false;
    conditions_.clear();
    old_conditions_.clear();
    const std::vector<uint64_t> registers = RegisterWords(task_.tracee());
    if (first_registers_.empty()) first_registers_ = registers;
    for (size_t i = 0; i < kRegisterWords; ++i) {
      std::optional<TripCondition> place;
      if (i < kFirstX87Word) place = {TripCondition::kVector, i - kFirstVectorWord};
      if (i < kFirstVectorWord) place = {TripCondition::kRegister, i};
      const bool moved = registers[i] != first_registers_[i];
      if (i != kR11 || moved || meeting_.registers().changed(kR11))
        Compare(meeting_.registers(), i, registers[i], moved, place);
    }
    for (int piece = 0; piece < meeting_.memory_size(); ++piece) {
      const wire::SampledWords& words = meeting_.memory(piece);
      const std::vector<uint64_t> own = Read(words);
      if (piece == std::ssize(first_memory_)) first_memory_.push_back(own);
      const std::vector<uint64_t>& first = first_memory_[piece];
      // The stack may have yet to grow that far.
      differs_ |= std::ssize(own) != words.values_size();
      for (size_t i = 0; i < own.size(); ++i) {
        Compare(words, i, own[i], i >= first.size() || own[i] != first[i],
                TripCondition{TripCondition::kMemory, OwnAddress(words) + i * kWord});
      }
    }
    if (differs_ || (has_residue_ && meeting_.step() == wire::Meeting::TAKE))
      return Arrival::kMissed;
    return has_residue_ ? Arrival::kResidue : Arrival::kArrived;
  }

  // Any one at random, so that few are needed for a loop that fills an array. One on an old word
  // may never hold, and so comes last.
  std::optional<TripCondition> condition() const {
    const std::vector<TripCondition>& choice = differs_ ? conditions_ : old_conditions_;
    if (choice.empty()) return std::nullopt;
    return choice[RandomWord() % choice.size()];
  }

 private:
  uint64_t OwnAddress(const wire::SampledWords& words) const {
    return task_.variant().layout().FromLeader(LeaderAddress(words.address()));
  }

  std::vector<uint64_t> Read(const wire::SampledWords& words) const {
    std::vector<uint64_t> own(words.values_size());
    own.resize(task_.tracee().Read(OwnAddress(words), own.data(), own.size() * kWord) / kWord);
    return own;
  }

  void Compare(const wire::SampledWords& words, size_t index, uint64_t own, bool moved,
               std::optional<TripCondition> place) {
    const uint64_t leaders = words.values(static_cast<int>(index));
    const uint64_t at = words.address() != 0 ? words.address() + index * kWord : 0;
    if (match_.Matches(leaders, own, at)) return;
    // A follower that was not asked runs the whole computation, and so writes the residue too.
    const bool is_old = !words.changed(static_cast<int>(index)) &&
                        (!moved || meeting_.step() == wire::Meeting::TAKE);
    if (is_old && meeting_.allows_residue()) return;
    (is_old ? has_residue_ : differs_) = true;
    if (!place) return;
    const uint64_t expected = match_.Expected(leaders, at);
    place->is_upper = static_cast<uint32_t>(own) == static_cast<uint32_t>(expected);
    place->value = static_cast<uint32_t>(place->is_upper ? expected >> 32 : expected);
    (is_old ? old_conditions_ : conditions_).push_back(*place);
  }

  Task& task_;
  const wire::Meeting& meeting_;
  const StateMatch match_;
  // As they were when the thread first came to the instruction.
  std::vector<uint64_t> first_registers_;
  std::vector<std::vector<uint64_t>> first_memory_;
  bool differs_ = false;
  bool has_residue_ = false;
  std::vector<TripCondition> conditions_;
  std::vector<TripCondition> old_conditions_;
};

// An interruption may overtake the signal of a trap.
bool HasPendingFault(Tracee& tracee) {
  bool found = false;
  tracee.PeekSignals([&found](const siginfo_t& info) { found |= IsFault(info); });
  return found;
}

enum class Halt : uint8_t { kTripped, kPaused, kEnded };

// Runs the thread until the tripwire or an interruption stops it. Any other stop ends the search,
// and leaves the thread to meet that again.
Halt RunOn(Task& task, Tripwire& tripwire) {
  Tracee& tracee = task.tracee();
  tripwire.Enter();
  Stop stop = tracee.Resume();
  while (stop == Stop::kInterrupt && HasPendingFault(tracee)) stop = tracee.Resume();
  const siginfo_t info = stop == Stop::kSignal ? tracee.SignalInfo() : siginfo_t{};
  const bool faulted = stop == Stop::kSignal && IsFault(info);
  const bool goes_on =
      faulted ? tripwire.HasRaised(info) : stop == Stop::kInterrupt || stop == Stop::kSignal;
  tripwire.Leave();
  if (faulted && !goes_on &&
      (tripwire.LetWrite(info) || task.RecoverAgentFault(info) || FollowRedirect(task, info)))
    return Halt::kPaused;
  if (faulted) task.signals().UndoTrap(info.si_signo);
  // The thread stands after a breakpoint of its own, which has one byte or two.
  if (faulted && !goes_on && info.si_signo == SIGTRAP && info.si_code == SI_KERNEL)
    tracee.regs.rip -= tracee.Read<char>(tracee.regs.rip - 1) == '\xcc' ? 1 : 2;
  if (stop == Stop::kSyscall || stop == Stop::kForeignSyscall) {
    task.Return(tracee.call(), kRestartAlways);
    task.SettleInterruption(nullptr);
    if (tracee.was_trapped()) task.signals().UndoTrap(SIGSYS);
  }
  if (!goes_on || task.AgentOffset()) return Halt::kEnded;
  return faulted ? Halt::kTripped : Halt::kPaused;
}

}  // namespace

Arrival RunToState(Task& task, const wire::Meeting& meeting, absl::Duration patience) {
  if (!MakesSense(meeting)) return Arrival::kMissed;
  Tracee& tracee = task.tracee();
  const uint64_t address = task.variant().layout().FromLeader(LeaderAddress(meeting.address()));
  Comparison comparison(task, meeting);
  Arrival arrival = tracee.regs.rip == address ? comparison.Run() : Arrival::kMissed;
  if (arrival != Arrival::kMissed) return arrival;

  Tripwire tripwire(task, address);
  if (!tripwire.Install(meeting.code())) return Arrival::kMissed;
  tracee.SetEscort(nullptr);
  tracee.regs.orig_rax = ~uint64_t{0};
  const absl::Duration limit = ThreadCpuTime(tracee.tid()) + patience;
  while (arrival == Arrival::kMissed && ThreadCpuTime(tracee.tid()) <= limit) {
    const Halt halt = RunOn(task, tripwire);
    if (halt == Halt::kEnded) break;
    if (tracee.regs.rip == address) {
      arrival = comparison.Run();
      // So the condition that is tested first is the one that has ended the traps.
      if (const auto condition = halt == Halt::kTripped ? comparison.condition() : std::nullopt)
        tripwire.Require(*condition);
    }
  }
  tripwire.Remove();
  return arrival;
}

}  // namespace mvx
