#ifndef MVX_BASE_FIBER_FIBER_H_
#define MVX_BASE_FIBER_FIBER_H_

#include <functional>
#include <memory>

namespace mvx {

// A function with a stack of its own, so that code which waits can read from top to bottom. All
// fibers of a process run on one thread, inside RunReady, and switch only where they wait.
class Fiber {
 public:
  // The body starts at the next RunReady.
  explicit Fiber(std::function<void()> body);
  // Unwinds the body from where it waits. A fiber must not destroy itself.
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // Ends the fiber's Park. Wake-ups may be spurious, so Park belongs in a loop.
  void Wake();

  // These act on the running fiber.
  static void Park();
  // Waits for a condition that nobody announces. Each round of RunReady tests it.
  static void Until(const std::function<bool()>& condition);
  // Waits to be destroyed.
  [[noreturn]] static void Abandon();

  // The running fiber, or null.
  static Fiber* Current();

  // Runs fibers until all of them wait. Returns whether any ran.
  static bool RunReady();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mvx

#endif  // MVX_BASE_FIBER_FIBER_H_
