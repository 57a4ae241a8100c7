#include "monitor/aside.h"

#include "base/fiber/fiber.h"
#include "base/process/detached.h"

namespace mvx {

void RunAside(Bell& bell, const std::function<void()>& work) {
  Mailbox<bool> ended(bell);
  const auto run = [work, post = ended.Slit()] {
    work();
    post(true);
  };
  if (!StartDetached(run).ok()) return work();
  bool has_ended = false;
  Fiber::Until([&] { return has_ended |= !ended.Take().empty(); });
}

}  // namespace mvx
