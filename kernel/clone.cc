#include "kernel/clone.h"

#include <linux/sched.h>

namespace mvx {

std::optional<CloneRequest> ParseClone(Tracee& tracee, const Call& call) {
  const Syscall& row = FirstRowOf(call.number);
  if (row.effect == Effect::kLendsMemory) return CloneRequest{.flags = CLONE_VM | CLONE_VFORK};
  if (row.arg_count == 0) return CloneRequest{};
  if (!row.args[0].points_to_memory()) {
    return CloneRequest{.flags = static_cast<uint32_t>(call.args[0]) & ~uint32_t{CSIGNAL},
                        .stack_top = call.args[1],
                        .tls = call.args[4],
                        .parent_tid = call.args[2],
                        .child_tid = call.args[3],
                        .pidfd = call.args[2]};
  }
  clone_args arguments = {};
  if (tracee.Read(call.args[0], &arguments, CLONE_ARGS_SIZE_VER0) != CLONE_ARGS_SIZE_VER0) {
    return std::nullopt;
  }
  return CloneRequest{.flags = arguments.flags,
                      .stack_top = arguments.stack + arguments.stack_size,
                      .tls = arguments.tls,
                      .parent_tid = arguments.parent_tid,
                      .child_tid = arguments.child_tid,
                      .pidfd = arguments.pidfd};
}

std::vector<uint64_t> IdPlaces(const Syscall* row, const Call& call) {
  std::vector<uint64_t> places;
  if (row == nullptr || row->handling != Handling::kClone || row->args[0].kind != Arg::kFlags)
    return places;
  if (call.args[0] & (CLONE_PARENT_SETTID | CLONE_PIDFD)) places.push_back(call.args[2]);
  if (call.args[0] & (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)) places.push_back(call.args[3]);
  return places;
}

}  // namespace mvx
