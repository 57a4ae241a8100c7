#include "monitor/memory/task_memory.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "kernel/fd_injector.h"
#include "monitor/variant.h"

namespace mvx {

void RecordFile(Task& task, const wire::Mapping& mapping) {
  if (mapping.file().sha256().empty()) return;
  const uint64_t address = task.variant().layout().FromLeader(LeaderAddress(mapping.address()));
  task.space().map().SetFile(Span(address, mapping.size()), mapping.file().sha256());
}

void WithInjectedFile(Task& task, int fd, absl::FunctionRef<void(uint64_t)> use) {
  Tracee& tracee = task.tracee();
  FdInjector injector = task.Check(
      FdInjector::Open(tracee, task.process().pid, task.variant().zone().injection_page()));
  use(task.Check(injector.Inject(tracee, {fd})).front());
  injector.Close(tracee);
}

bool ReplaceDescriptor(Task& task, int target, int fd) {
  Tracee& tracee = task.tracee();
  const auto number = static_cast<uint64_t>(target);
  const uint64_t flags = tracee.Run({SYS_fcntl, {number, F_GETFD}}) == FD_CLOEXEC ? O_CLOEXEC : 0;
  int64_t result = 0;
  WithInjectedFile(task, fd, [&](uint64_t injected) {
    result = tracee.Run({SYS_dup3, {injected, number, flags}});
  });
  return result == target;
}

}  // namespace mvx
