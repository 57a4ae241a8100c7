#include "monitor/patching/patches.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "absl/strings/ascii.h"
#include "agents/rewrite/detour.h"
#include "agents/rewrite/instruction.h"
#include "base/files.h"
#include "kernel/proc.h"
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

// The window that `address` lies in, with what it held before.
const std::pair<const uint64_t, std::string>* WindowAround(Task& task, uint64_t address) {
  const std::map<uint64_t, std::string>& replaced = task.space().code().replaced;
  const auto next = replaced.upper_bound(address);
  if (next == replaced.begin()) return nullptr;
  const auto& window = *std::prev(next);
  if (!Span(window.first, window.second.size()).Contains(address)) return nullptr;
  // Other code may lie there by now.
  const char first = task.tracee().Read<char>(window.first).value_or(0);
  return first == kJumpByte || first == kTrapByte ? &window : nullptr;
}

// An interruption could cut the call short, so such a thread is left alone.
bool SleepsInCall(Task& thread) {
  const std::string state = ReadFile(ProcPath(thread.tracee().tid(), "syscall")).value_or("");
  return !state.empty() && absl::ascii_isdigit(state[0]);
}

// Waits until each other thread has been stopped, and so will pass LeaveLateJump.
void AwaitStops(Task& task) {
  std::map<ThreadId, uint64_t> running;
  for (Task* thread : task.turn().members) {
    if (&thread->space() != &task.space() || thread->ended() || !thread->tracee().runs_program() ||
        SleepsInCall(*thread)) {
      continue;
    }
    running[thread->id()] = thread->tracee().stops();
    thread->tracee().Interrupt();
  }
  Fiber::Until([&] {
    return std::ranges::none_of(task.turn().members, [&](Task* thread) {
      const auto found = running.find(thread->id());
      return found != running.end() && !thread->ended() &&
             thread->tracee().stops() == found->second;
    });
  });
}

// Whether the jump in `bytes` is a late patch: a redirect leads from its own address.
bool IsLateJump(Task& task, uint64_t address, std::string_view bytes) {
  const auto& redirects = task.space().code().redirects;
  const auto found = redirects.find(address);
  return bytes.starts_with(kJumpByte) && found != redirects.end() && found->second != address;
}

// Writes the jump, once no thread can run into its middle.
void WriteLateJump(Task& task, uint64_t address, std::string_view bytes) {
  AddressSpace& space = task.space();
  std::string& before = space.code().replaced[address];
  before.resize(bytes.size());
  // From the trap on, threads that arrive take the trampoline.
  bool written = !Span(address, bytes.size()).Overlaps(task.variant().layout().reserved()) &&
                 task.tracee().Read(address, before.data(), before.size()) == bytes.size() &&
                 space.Poke(address, {&kTrapByte, 1});
  if (task.mode().parallel()) AwaitStops(task);
  written = written && space.Poke(address + 1, bytes.substr(1)) &&
            space.Poke(address, bytes.substr(0, 1));
  if (!written) task.Fail("cannot patch the program's code");
  space.code().redirects[address] = address;
}

}  // namespace

void ApplyPokes(Task& task, const google::protobuf::RepeatedPtrField<wire::Poke>& pokes) {
  // A loader has dozens in a few pages, so each page with more than two is written once.
  const Layout& layout = task.variant().layout();
  for (auto first = pokes.begin(), end = first; first != pokes.end(); first = end) {
    const uint64_t page = PageDown(first->address());
    end = std::find_if(first, pokes.end(), [page](const wire::Poke& poke) {
      return PageDown(poke.address()) != page ||
             poke.address() % kPageSize + poke.bytes().size() > kPageSize;
    });
    const uint64_t own_page = layout.FromLeader(LeaderAddress(page));
    std::string bytes(end - first > 2 ? kPageSize : 0, '\0');
    if (bytes.empty() || task.tracee().Read(own_page, bytes.data(), kPageSize) != kPageSize) {
      Poke(task, layout.FromLeader(LeaderAddress(first->address())), first->bytes());
      end = first + 1;
      continue;
    }
    for (; first != end; ++first)
      bytes.replace(first->address() - page, first->bytes().size(), first->bytes());
    Poke(task, own_page, bytes);
  }
}

void ApplyPatch(Task& task, const wire::Patch& patch) {
  const Layout& layout = task.variant().layout();
  task.space().code().faults.Add({patch.faults_on_cpuid(), patch.faults_on_counter()});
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

void LeaveLateJump(Task& task) {
  const auto& redirects = task.space().code().redirects;
  if (task.space().code().replaced.empty()) return;
  const auto found = redirects.find(task.regs().rip);
  if (found != redirects.end() && WindowAround(task, found->first) != nullptr) {
    task.regs().rip = found->second;
  }
}

std::string FaultedCode(Task& task) {
  const uint64_t address = task.regs().rip;
  if (const auto* window = WindowAround(task, address))
    return window->second.substr(address - window->first);
  std::string code(kMaxInstructionSize, '\0');
  code.resize(task.tracee().Read(address, code.data(), code.size()));
  return code;
}

}  // namespace mvx
