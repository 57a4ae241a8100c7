#include "monitor/memory/task_memory.h"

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

}  // namespace mvx
