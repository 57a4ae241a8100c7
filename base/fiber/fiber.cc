#include "base/fiber/fiber.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstddef>
#include <deque>
#include <utility>
#include <vector>

namespace mvx {

namespace {

// Unwinding a variant's stack with libdw needs much of this. Untouched pages cost nothing.
constexpr size_t kStackSize = size_t{1} << 20;

Fiber* running = nullptr;
std::deque<Fiber*> ready;
std::vector<std::pair<Fiber*, const std::function<bool()>*>> polling;

void StopPolling(Fiber* fiber) {
  std::erase_if(polling, [fiber](const auto& entry) { return entry.first == fiber; });
}

}  // namespace

struct Fiber::State {
  bool queued = false;
  boost::context::fiber scheduler;
  boost::context::fiber own;
};

Fiber::Fiber(std::function<void()> body) : state_(std::make_unique<State>()) {
  state_->own = boost::context::fiber(
      std::allocator_arg, boost::context::protected_fixedsize_stack(kStackSize),
      [state = state_.get(), body = std::move(body)](boost::context::fiber&& scheduler) {
        state->scheduler = std::move(scheduler);
        body();
        return std::move(state->scheduler);
      });
  Wake();
}

Fiber::~Fiber() {
  state_->own = {};
  if (state_->queued) std::erase(ready, this);
  StopPolling(this);
}

void Fiber::Wake() {
  if (!std::exchange(state_->queued, true)) ready.push_back(this);
}

void Fiber::Park() {
  State& state = *running->state_;
  state.scheduler = std::move(state.scheduler).resume();
}

void Fiber::Until(const std::function<bool()>& condition) {
  if (condition()) return;
  polling.emplace_back(running, &condition);
  do {
    Park();
  } while (!condition());
  StopPolling(running);
}

void Fiber::Abandon() {
  for (;;) Park();
}

Fiber* Fiber::Current() { return running; }

bool Fiber::RunReady() {
  for (bool ran = false;; ran = true) {
    for (const auto& [fiber, condition] : polling) {
      if ((*condition)()) fiber->Wake();
    }
    if (ready.empty()) return ran;
    while (!ready.empty()) {
      running = ready.front();
      ready.pop_front();
      State& state = *running->state_;
      state.queued = false;
      if (state.own) state.own = std::move(state.own).resume();
      running = nullptr;
    }
  }
}

}  // namespace mvx
