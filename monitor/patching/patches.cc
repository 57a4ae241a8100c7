#include "monitor/patching/patches.h"

#include <string_view>

#include "agents/rewrite/detour.h"
#include "monitor/patching/late_patches.h"
#include "monitor/task/task.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

void Poke(Task& task, uint64_t address, std::string_view bytes) {
  if (Span(address, bytes.size()).Overlaps(task.variant().layout().reserved()) ||
      !task.space().Poke(address, bytes)) {
    task.Fail("cannot patch the program's code");
  }
}

}  // namespace

void ApplyPokes(Task& task, const google::protobuf::RepeatedPtrField<wire::Poke>& pokes) {
  for (const wire::Poke& poke : pokes) {
    Poke(task, task.variant().layout().FromLeader(LeaderAddress(poke.address())), poke.bytes());
  }
}

void ApplyPatch(Task& task, const wire::Patch& patch) {
  const Layout& layout = task.variant().layout();
  auto& redirects = task.space().code().redirects;
  for (const wire::Redirect& redirect : patch.redirects()) {
    redirects[layout.FromLeader(LeaderAddress(redirect.from()))] =
        layout.FromLeader(LeaderAddress(redirect.to()));
  }
  for (const wire::Poke& poke : patch.pokes()) {
    const uint64_t address = layout.FromLeader(LeaderAddress(poke.address()));
    const std::string_view bytes = poke.bytes();
    if (IsLateJump(task, address, bytes)) {
      WriteLateJump(task, address, bytes);
      continue;
    }
    // No thread may see half a jump. One that comes meanwhile meets a trap, and starts again.
    if (task.mode().parallel() && bytes.starts_with(kJumpByte)) {
      redirects[address] = address;
      Poke(task, address, {&kTrapByte, 1});
      Poke(task, address + 1, bytes.substr(1));
    }
    Poke(task, address, bytes);
  }
}

bool FollowRedirect(Task& task, const siginfo_t& fault) {
  if (fault.si_signo != SIGSEGV || fault.si_code != SI_KERNEL) return false;
  const auto& redirects = task.space().code().redirects;
  const auto found = redirects.find(task.regs().rip);
  // Other code may lie there by now.
  if (found == redirects.end() || task.tracee().Read<char>(found->first) !=
                                      (found->second == found->first ? kJumpByte : kTrapByte)) {
    return false;
  }
  task.regs().rip = found->second;
  task.signals().UndoTrap(SIGSEGV);
  return true;
}

}  // namespace mvx
