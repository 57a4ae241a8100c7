#include "monitor/task/loop_map.h"

#include <algorithm>
#include <string>
#include <utility>

namespace mvx {

namespace {

// Each state may have a copy of all that the loop writes, which bounds how many there can be.
constexpr size_t kMaxRemembered = size_t{1} << 20;
// The thread's own state is no node unless it is at the head.
constexpr size_t kNoNode = SIZE_MAX;

}  // namespace

bool LoopMap::Explore(uint32_t limit) {
  Tracee& tracee = task_.tracee();
  const RoundState start(tracee);
  std::string extended = tracee.ExtendedRegisters();
  steps_left_ = limit;
  bool is_closed = true;
  if (start.regs().rip == head_) {
    Arrive(start);
  } else {
    is_closed = Walk(start, kNoNode);
  }
  for (size_t known_forks = forks_.size(); is_closed && !due_.empty();) {
    const size_t index = due_.extract(due_.begin()).value();
    is_closed = Walk(nodes_[index].state, index);
    // Followers take a fork both ways wherever they meet it, so this map has to cover that.
    if (due_.empty() && std::exchange(known_forks, forks_.size()) != forks_.size()) {
      for (size_t each = 0; each < nodes_.size(); ++each) due_.insert(each);
    }
  }
  tracee.regs = start.regs();
  tracee.SetExtendedRegisters(std::move(extended));
  return is_closed;
}

// Follows the ways from `start` up to the next nodes.
bool LoopMap::Walk(RoundState start, size_t origin) {
  std::vector<RoundState> ways;
  const auto go_on = [&](RoundState state, bool has_branched) {
    if (state.regs().rip != head_ && (is_unrolled_ || !has_branched))
      return ways.push_back(std::move(state));
    const size_t index = Arrive(std::move(state));
    if (origin != kNoNode) nodes_[index].predecessors.insert(origin);
  };
  for (ways.push_back(std::move(start)); !ways.empty(); --steps_left_) {
    RoundState state = std::move(ways.back());
    ways.pop_back();
    const uint64_t address = state.regs().rip;
    if (steps_left_ == 0 || task_.variant().layout().reserved().Contains(address) ||
        (nodes_.size() + ways.size()) * state.written().size() > kMaxRemembered) {
      return false;
    }
    const RoundState::Step step = state.Advance(forks_, passes_faults_);
    written_registers_ |= step.writes;
    met_wide_store_ = step.kind == RoundState::Step::kWideStore;
    if (met_wide_store_ || step.kind == RoundState::Step::kEnd) return false;
    if (step.kind == RoundState::Step::kFork) {
      forks_.insert(address);
      RoundState taken = state;
      taken.GoTo(step.target);
      go_on(std::move(taken), true);
    }
    go_on(std::move(state), step.kind != RoundState::Step::kPlain);
  }
  return true;
}

size_t LoopMap::Arrive(RoundState state) {
  std::vector<size_t>& here = by_address_[state.regs().rip];
  for (const size_t index : here) {
    if (!nodes_[index].state.IsAtPlaceOf(state)) continue;
    if (nodes_[index].state.Include(state)) due_.insert(index);
    return index;
  }
  state.ForgetBounds();
  here.push_back(nodes_.size());
  due_.insert(nodes_.size());
  nodes_.push_back({std::move(state), {}});
  return nodes_.size() - 1;
}

std::vector<const RoundState*> LoopMap::AtHead() const {
  std::vector<const RoundState*> states;
  for (const Node& node : nodes_) {
    if (node.state.regs().rip == head_) states.push_back(&node.state);
  }
  return states;
}

bool LoopMap::Writes(Range memory) const {
  return std::ranges::any_of(nodes_, [memory](const Node& node) {
    return node.state.written().lower_bound(memory.start) !=
           node.state.written().lower_bound(memory.end);
  });
}

bool LoopMap::ReturnsToHead() const {
  std::set<size_t> returning;
  for (std::vector<size_t> unvisited = {0}; !unvisited.empty();) {
    const Node& node = nodes_[unvisited.back()];
    unvisited.pop_back();
    for (const size_t predecessor : node.predecessors) {
      if (returning.insert(predecessor).second) unvisited.push_back(predecessor);
    }
  }
  return returning.size() == nodes_.size();
}

}  // namespace mvx
