#include "monitor/memory/task_memory.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "base/status.h"
#include "kernel/fd_injector.h"
#include "monitor/variant.h"

namespace mvx {

void RecordFile(Task& task, const wire::Mapping& mapping) {
  if (mapping.file().sha256().empty()) return;
  const uint64_t address = task.variant().layout().FromLeader(LeaderAddress(mapping.address()));
  task.space().map().SetFile(Span(address, mapping.size()), mapping.file().sha256());
}

absl::Status TryWithInjectedFile(Task& task, int fd, absl::FunctionRef<void(uint64_t)> use) {
  Tracee& tracee = task.tracee();
  MVX_ASSIGN_OR_RETURN(
      FdInjector injector,
      FdInjector::Open(tracee, task.process().pid, task.variant().zone().injection_page()));
  const absl::StatusOr<std::vector<uint64_t>> injected = injector.Inject(tracee, {fd});
  if (injected.ok()) use(injected->front());
  injector.Close(tracee);
  return injected.status();
}

int64_t GiveAuxiliaryVector(Task& task, const Call& call) {
  const std::string& vector = task.space().code().auxiliary_vector;
  if (call.args[3] != 0 || call.args[4] != 0) return -EINVAL;
  const size_t size = std::min<uint64_t>(call.args[2], vector.size());
  return task.tracee().Write(call.args[1], vector.data(), size) ? std::ssize(vector) : -EFAULT;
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
