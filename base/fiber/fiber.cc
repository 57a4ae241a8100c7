#include "base/fiber/fiber.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstddef>
#include <deque>
#include <utility>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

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

struct Stack {
  const void* bottom = nullptr;
  size_t size = 0;
};

// Allocates a fiber's stack, and says where it is.
struct StackAllocator {
  boost::context::stack_context allocate() {
    const boost::context::stack_context made = guarded.allocate();
    *stack = {static_cast<char*>(made.sp) - made.size, made.size};
    return made;
  }
  void deallocate(boost::context::stack_context& made) {
#ifdef __SANITIZE_ADDRESS__
    // The outermost frame never returns, so ASan's marks on it would outlive the mapping.
    ASAN_UNPOISON_MEMORY_REGION(stack->bottom, stack->size);
#endif
    guarded.deallocate(made);
  }

  Stack* stack;
  boost::context::protected_fixedsize_stack guarded{kStackSize};
};

// Tells ASan which stack is in use from now on, and returns the one before. ASan needs that to
// clear its marks from the frames that unwinding skips.
Stack AnnounceStack(Stack stack) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(nullptr, stack.bottom, stack.size);
  __sanitizer_finish_switch_fiber(nullptr, &stack.bottom, &stack.size);
#endif
  return stack;
}

}  // namespace

struct Fiber::State {
  bool queued = false;
  Stack stack;
  boost::context::fiber scheduler;
  boost::context::fiber own;
};

Fiber::Fiber(std::function<void()> body) : state_(std::make_unique<State>()) {
  state_->own = boost::context::fiber(
      std::allocator_arg, StackAllocator{&state_->stack},
      [state = state_.get(), body = std::move(body)](boost::context::fiber&& scheduler) {
        state->scheduler = std::move(scheduler);
        body();
        return std::move(state->scheduler);
      });
  Wake();
}

Fiber::~Fiber() {
  const Stack outer = AnnounceStack(state_->stack);
  state_->own = {};
  AnnounceStack(outer);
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
      const Stack outer = AnnounceStack(state.stack);
      if (state.own) state.own = std::move(state.own).resume();
      AnnounceStack(outer);
      running = nullptr;
    }
  }
}

}  // namespace mvx
