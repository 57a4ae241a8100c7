#include "monitor/task/endless_loop.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "monitor/task/data_flow.h"
#include "monitor/task/stepping.h"

namespace mvx {

namespace {

constexpr uint32_t kMaxLoopSteps = 1 << 15;
// An instruction that comes up this often in one round is in an inner loop.
constexpr int kInnerRounds = 10;

// The general registers and the flags, in the order of a RegisterSet.
constexpr std::array kGeneralRegisters = {
    &user_regs_struct::rax, &user_regs_struct::rcx,   &user_regs_struct::rdx,
    &user_regs_struct::rbx, &user_regs_struct::rsp,   &user_regs_struct::rbp,
    &user_regs_struct::rsi, &user_regs_struct::rdi,   &user_regs_struct::r8,
    &user_regs_struct::r9,  &user_regs_struct::r10,   &user_regs_struct::r11,
    &user_regs_struct::r12, &user_regs_struct::r13,   &user_regs_struct::r14,
    &user_regs_struct::r15, &user_regs_struct::eflags};
constexpr uint64_t kArithmeticFlags = 0x8d5;
// In the extended registers: xmm0, and the bits that say which parts are in use.
constexpr size_t kVectorsOffset = 160;
constexpr size_t kPartsOffset = 512;

RegisterSet SetOfCell(const wire::Cell& cell) {
  if (!cell.has_reg()) return 0;
  return RegisterSet{1} << (cell.reg() < kFirstVectorBit ? cell.reg()
                                                         : (cell.reg() + kFirstVectorBit) / 2);
}
Range RangeOfCell(const wire::Cell& cell) {
  return Span(cell.address(), cell.has_reg() ? 0 : cell.size());
}
bool IsAmong(const Places& places, const wire::Cell& cell) {
  return places.Touch(SetOfCell(cell), std::array{RangeOfCell(cell)});
}
size_t VectorOffsetOf(const wire::Cell& cell) {
  return kVectorsOffset + 8 * size_t{cell.reg() - kFirstVectorBit};
}

// All that a round writes, with its present values and the variant's own addresses.
std::vector<wire::Cell> ReadCells(Tracee& tracee, std::span<const Flow> round) {
  RegisterSet registers = 0;
  std::set<std::pair<uint64_t, uint64_t>> words;
  for (const Flow& flow : round) {
    registers |= flow.writes;
    for (const Range range : flow.stores) {
      for (uint64_t at = range.start; at < range.end; at += 8)
        words.emplace(at, std::min<uint64_t>(range.end - at, 8));
    }
  }
  const std::string extended = registers >> kFirstVectorBit != 0 ? tracee.ExtendedRegisters() : "";
  std::vector<wire::Cell> cells;
  for (uint32_t number = 0; number < kFirstVectorBit + 2 * kRegisters; ++number) {
    wire::Cell cell;
    cell.set_reg(number);
    cell.set_size(8);
    if (!(registers & SetOfCell(cell))) continue;
    cell.set_value(number >= kFirstVectorBit ? Load<uint64_t>(&extended[VectorOffsetOf(cell)])
                   : number == kFlagsBit     ? tracee.regs.eflags & kArithmeticFlags
                                             : tracee.regs.*kGeneralRegisters[number]);
    cells.push_back(cell);
  }
  for (const auto& [address, size] : words) {
    uint64_t value = 0;
    tracee.Read(address, &value, size);
    wire::Cell& cell = cells.emplace_back();
    cell.set_address(address);
    cell.set_size(size);
    cell.set_value(value);
  }
  return cells;
}

void WriteCell(Tracee& tracee, const wire::Cell& cell, uint64_t value) {
  if (!cell.has_reg()) {
    tracee.Write(cell.address(), &value, cell.size());
  } else if (cell.reg() == kFlagsBit) {
    tracee.regs.eflags = (tracee.regs.eflags & ~kArithmeticFlags) | (value & kArithmeticFlags);
  } else if (cell.reg() < kFlagsBit) {
    tracee.regs.*kGeneralRegisters[cell.reg()] = value;
  } else {
    std::string extended = tracee.ExtendedRegisters();
    Store(&extended[VectorOffsetOf(cell)], value);
    extended[kPartsOffset] |= 2;
    tracee.SetExtendedRegisters(std::move(extended));
  }
}

// Three rounds in a row have taken the same path and touched the same memory.
struct Loop {
  std::vector<Flow> round;
  // The thread is at the start of the next round.
  std::vector<wire::Cell> cells;
  // It is endless if there are none.
  std::set<uint64_t> exits;
  bool has_inner_loops = false;
};

class LoopFinder {
 public:
  LoopFinder(Task& task, uint32_t limit, Clock::duration patience)
      : task_(task),
        tracee_(task.tracee()),
        steps_left_(std::min(limit, kMaxLoopSteps)),
        patience_(patience) {}

  // Works its way outwards from where the thread is.
  std::optional<Loop> FindEndless() {
    constexpr int kAttempts = 4;
    for (int attempt = 0; attempt < kAttempts && steps_left_ > 0; ++attempt) {
      const size_t first = path_.size();
      std::optional<Loop> loop = Study(/*skips=*/attempt > 0);
      if (inner_endless_) return std::move(inner_endless_);
      if (loop && loop->exits.empty()) return loop;
      if (loop ? !RunToExit(*loop) : steps_left_ == 0 || !StepTo(RarestSince(first), false)) break;
    }
    return std::nullopt;
  }

  // Runs three rounds that begin at the thread's next instruction.
  std::optional<Loop> Study(bool skips) {
    Loop loop = {.round = {}, .cells = {}, .exits = {}, .has_inner_loops = skips};
    Places varying;
    for (int count = 0; count < 3; ++count) {
      const size_t first = path_.size();
      if (!StepTo(tracee_.regs.rip, skips)) return std::nullopt;
      const std::span<const Flow> round = std::span(path_).subspan(first);
      if (count == 0) loop.round.assign(round.begin(), round.end());
      if (!std::ranges::equal(round, loop.round, IsSameStep)) return std::nullopt;
      const std::vector<wire::Cell> before = std::exchange(loop.cells, ReadCells(tracee_, round));
      for (size_t i = 0; i < before.size(); ++i) {
        if (before[i].value() != loop.cells[i].value())
          varying.Set(SetOfCell(before[i]), std::array{RangeOfCell(before[i])}, true);
      }
    }
    std::optional<std::set<uint64_t>> exits = Spread(loop.round, varying);
    if (!exits) return GiveUp();
    loop.exits = *std::move(exits);
    for (wire::Cell& cell : loop.cells) cell.set_varies(IsAmong(varying, cell));
    return loop;
  }

  // Runs at least one instruction, and then up to the one at `address`.
  bool StepTo(uint64_t address, bool skips) {
    std::map<uint64_t, int> visits;
    do {
      if (skips && ++visits[tracee_.regs.rip] == kInnerRounds) {
        visits.clear();
        if (!SkipInnerLoop()) return false;
        continue;
      }
      std::optional<Flow> flow =
          steps_left_ > 0 && !task_.variant().layout().reserved().Contains(tracee_.regs.rip)
              ? NextFlow(tracee_)
              : std::nullopt;
      if (!flow || !StepOnce(tracee_)) return GiveUp().has_value();
      --steps_left_;
      path_.push_back(*std::move(flow));
    } while (tracee_.regs.rip != address);
    return true;
  }

 private:
  static bool IsSameStep(const Flow& one, const Flow& other) {
    const auto same = [](const auto& a, const auto& b) {
      return std::ranges::equal(a, b, {}, &Range::start, &Range::start);
    };
    return one.address == other.address && same(one.loads, other.loads) &&
           same(one.stores, other.stores);
  }

  std::optional<Loop> GiveUp() {
    steps_left_ = 0;
    return std::nullopt;
  }

  uint64_t RarestSince(size_t first) const {
    std::map<uint64_t, int> visits = {{tracee_.regs.rip, 1}};
    for (const Flow& flow : std::span(path_).subspan(first)) ++visits[flow.address];
    return std::ranges::min_element(visits, {}, &std::pair<const uint64_t, int>::second)->first;
  }

  bool SkipInnerLoop() {
    std::optional<Loop> inner = Study(/*skips=*/false);
    if (inner && inner->exits.empty()) inner_endless_ = std::exchange(inner, std::nullopt);
    return inner && RunToExit(*inner);
  }

  // No other thread runs the program meanwhile, so none can meet the breakpoints.
  bool RunToExit(const Loop& loop) {
    std::map<uint64_t, std::string> replaced;
    const absl::Cleanup restore = [&replaced, space = task_.shared_space()] {
      for (const auto& [address, byte] : replaced) space->Poke(address, byte);
    };
    for (const uint64_t exit : loop.exits) {
      const std::optional<char> byte = tracee_.Read<char>(exit);
      if (!byte || !task_.space().Poke(exit, "\xcc")) return GiveUp().has_value();
      replaced.emplace(exit, std::string(1, *byte));
    }
    if (!RunToBreakpoint(loop.exits)) return GiveUp().has_value();
    const uint64_t exit = --tracee_.regs.rip;
    const auto branch = std::ranges::find_if(loop.round, [exit](const Flow& flow) {
      return flow.ways[0] == exit || flow.ways[1] == exit;
    });
    path_.insert(path_.end(), loop.round.begin(), std::next(branch));
    return true;
  }

  bool RunToBreakpoint(const std::set<uint64_t>& breakpoints) {
    const Clock::time_point deadline = Clock::now() + patience_;
    for (int passed = 0;;) {
      const Stop stop = tracee_.Resume(std::exchange(passed, 0));
      const bool is_there = breakpoints.contains(tracee_.regs.rip - 1);
      if (stop == Stop::kSignal) {
        if (const siginfo_t info = tracee_.SignalInfo(); IsFault(info))
          return is_there && info.si_signo == SIGTRAP;
        passed = tracee_.HandleSignal();
      } else if (stop != Stop::kInterrupt) {
        task_.Fail("a loop has made a system call that it was found not to make");
      } else if (!is_there && Clock::now() > deadline) {
        return false;
      }
    }
  }

  Task& task_;
  Tracee& tracee_;
  uint32_t steps_left_;
  const Clock::duration patience_;
  // All that has been stepped, and in place of the rest of an inner loop its last part of a round.
  std::vector<Flow> path_;
  std::optional<Loop> inner_endless_;
};

// Sets what varies in either variant. Fails if their rounds do not write the same places.
bool TakeLeadersCells(Task& task, const Loop& loop, const wire::Spin& spin) {
  const Layout& layout = task.variant().layout();
  const auto same_place = [&](const wire::Cell& own, const wire::Cell& leaders) {
    return own.place_case() == leaders.place_case() && own.reg() == leaders.reg() &&
           own.size() == leaders.size() &&
           OnWire(layout.ToLeader(own.address())) == leaders.address();
  };
  std::vector<std::pair<const wire::Cell*, const wire::Cell*>> pairs;
  for (const wire::Cell& own : loop.cells) {
    const auto leaders = std::ranges::find_if(spin.cells(), std::bind_front(same_place, own));
    if (leaders == spin.cells().end()) return false;
    pairs.emplace_back(&own, &*leaders);
  }
  for (const auto& [own, leaders] : pairs) {
    // A pointer may be null in this round.
    const bool is_address =
        own->value() == 0 || OnWire(layout.ToLeader(own->value())) != own->value();
    if (own->varies() || leaders->varies()) {
      WriteCell(task.tracee(), *own,
                is_address ? layout.FromLeader(LeaderAddress(leaders->value())) : leaders->value());
    }
  }
  return true;
}

}  // namespace

std::optional<wire::Spin> FindEndlessLoop(Task& task, uint32_t limit) {
  std::optional<Loop> loop;
  WhileStepping(task, [&] { loop = LoopFinder(task, limit, kLongestSkip).FindEndless(); });
  if (!loop) return std::nullopt;
  wire::Spin spin;
  spin.set_address(task.regs().rip);
  spin.set_is_endless(true);
  spin.set_has_inner_loops(loop->has_inner_loops);
  spin.mutable_cells()->Add(loop->cells.begin(), loop->cells.end());
  return spin;
}

bool JoinEndlessLoop(Task& task, const wire::Spin& spin) {
  // A follower's host may be slower, or busy.
  constexpr auto kPatience = 40 * kLongestSkip;
  const uint64_t address = task.variant().layout().FromLeader(LeaderAddress(spin.address()));
  bool joined = false;
  WhileStepping(task, [&] {
    LoopFinder finder(task, kMaxLoopSteps, kPatience);
    if (task.regs().rip != address && !finder.StepTo(address, /*skips=*/true) &&
        task.regs().rip != address)
      return;
    const std::optional<Loop> loop = finder.Study(spin.has_inner_loops());
    joined = loop && loop->exits.empty() && TakeLeadersCells(task, *loop, spin);
  });
  return joined;
}

}  // namespace mvx
