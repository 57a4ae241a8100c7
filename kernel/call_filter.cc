#include "kernel/call_filter.h"

#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <span>
#include <utility>

#include "kernel/layout.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/table.h"

namespace mvx {

namespace {

// Every piece of code ends in a return, so pieces can be joined without labels.
using Code = std::vector<sock_filter>;

constexpr uint32_t kSiteLow = offsetof(seccomp_data, instruction_pointer);
constexpr uint32_t kSiteHigh = kSiteLow + 4;
constexpr uint32_t ArgLow(size_t index) { return offsetof(seccomp_data, args) + 8 * index; }

Code operator+(Code first, const Code& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Code Return(uint32_t action) { return {BPF_STMT(BPF_RET | BPF_K, action)}; }
Code Allow() { return Return(SECCOMP_RET_ALLOW); }
Code Trace() { return Return(SECCOMP_RET_TRACE); }
Code LoadWord(uint32_t offset) { return {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)}; }

// Runs `body` if the loaded word passes `test`, and else goes on after it.
Code If(uint16_t test, uint32_t value, const Code& body) {
  const auto opcode = static_cast<uint16_t>(BPF_JMP | test | BPF_K);
  if (body.size() <= UINT8_MAX) {
    return Code{BPF_JUMP(opcode, value, 0, static_cast<uint8_t>(body.size()))} + body;
  }
  return Code{BPF_JUMP(opcode, value, 1, 0),
              BPF_STMT(BPF_JMP | BPF_JA, static_cast<uint32_t>(body.size()))} +
         body;
}

Code IfWord(uint32_t offset, uint32_t value, const Code& body) {
  return LoadWord(offset) + If(BPF_JEQ, value, body);
}

Code IfHolds(const Condition& condition, const Code& body) {
  if (condition.arg == kNoArg) return body;
  return LoadWord(ArgLow(condition.arg)) +
         Code{BPF_STMT(BPF_ALU | BPF_AND | BPF_K, condition.mask)} +
         If(BPF_JEQ, condition.value, body);
}

// No agent changes an action for real.
bool PassesAsLocal(const Syscall& row, const FilterRules& rules) {
  return rules.local_calls && row.is_local && row.handling != Handling::kSignalAction &&
         (rules.policy == Level::kLockstep || IsLocal(row, rules.policy));
}

Code IfSecret(size_t arg, const FilterRules& rules) {
  return IfWord(ArgLow(arg) + 4, rules.secret, Allow()) + Trace();
}

// A call on memory must begin above all images, and above all that is mvx's own. The leader's mmap
// names no such address, and lets the kernel choose.
Code ForPassingRow(const Syscall& row, const FilterRules& rules) {
  Code verdict = IfSecret(SecretArg(row), rules);
  if (!row.is_local || row.memory == MemoryUse::kNone) return verdict;
  if (row.memory == MemoryUse::kMap && rules.policy != Level::kLockstep)
    return IfWord(ArgLow(0), 0, IfWord(ArgLow(0) + 4, 0, verdict)) + Trace();
  return LoadWord(ArgLow(0) + 4) + If(BPF_JGE, kAllData.start >> 32, verdict) + Trace();
}

// Tries the rows of one number in the table's order. Empty if none of them passes.
Code ForRows(std::span<const Syscall> rows, const FilterRules& rules) {
  const auto passes = [&](const Syscall& row) {
    return PassesAsLocal(row, rules) ||
           (SuitsAgent(row, rules.policy) && (!rules.holds_outputs || PassesUnderHeld(row)));
  };
  while (!rows.empty() && !passes(rows.back())) rows = rows.first(rows.size() - 1);
  if (rows.empty()) return {};
  Code code;
  for (const Syscall& row : rows) {
    const Code verdict = passes(row) ? ForPassingRow(row, rules) : Trace();
    code = std::move(code) + IfHolds(row.conditions[0], IfHolds(row.conditions[1], verdict));
  }
  return code + Trace();
}

Code Search(std::span<const std::pair<uint32_t, Code>> numbers) {
  if (numbers.size() == 1) return If(BPF_JEQ, numbers[0].first, numbers[0].second) + Trace();
  const size_t middle = numbers.size() / 2;
  return If(BPF_JGE, numbers[middle].first, Search(numbers.subspan(middle))) +
         Search(numbers.first(middle));
}

Code ForAgentCalls(const FilterRules& rules) {
  if (rules.policy == Level::kLockstep && !rules.local_calls) return Trace();
  std::vector<std::pair<uint32_t, Code>> numbers;
  for (uint32_t number = 0; number <= AllRows().back().number; ++number) {
    // The call that the kernel resumes has passed already.
    const bool resumes = FirstRowOf(number).effect == Effect::kResumes;
    Code code = resumes ? Allow() : ForRows(RowsOf(number), rules);
    // The leader's agent allows itself the timestamp counter for a moment.
    if (number == SYS_prctl && rules.local_calls && rules.policy != Level::kLockstep)
      code = IfWord(ArgLow(0), PR_SET_TSC, IfSecret(kMaxArgs - 1, rules)) + code + Trace();
    if (!code.empty()) numbers.emplace_back(number, std::move(code));
  }
  return LoadWord(offsetof(seccomp_data, nr)) + Search(numbers);
}

Code ForAgentFutexes() {
  const Code operations = LoadWord(ArgLow(1)) + If(BPF_JEQ, FUTEX_WAIT_BITSET, Allow()) +
                          If(BPF_JEQ, FUTEX_WAKE_BITSET, Allow()) +
                          If(BPF_JEQ, FUTEX_WAIT, Allow()) + Trace();
  return IfWord(offsetof(seccomp_data, nr), SYS_futex, operations) +
         If(BPF_JEQ, SYS_sched_yield, Allow()) + If(BPF_JEQ, SYS_restart_syscall, Allow()) +
         Trace();
}

// The monitors start programs before they are ready for a trap.
Code ForTrappedCalls() {
  const Code trap = Return(SECCOMP_RET_TRAP | kTrapMark);
  return IfWord(kSiteLow, kMonitorSite, IfWord(kSiteHigh, 0, Trace())) +
         IfWord(offsetof(seccomp_data, nr), SYS_read,
                IfWord(ArgLow(0), kStopDescriptor, Trace()) + trap) +
         If(BPF_JEQ, SYS_execve, Trace()) + If(BPF_JEQ, SYS_execveat, Trace()) + trap;
}

}  // namespace

bool HasInheritedFilter() {
  static const bool has_filter = prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER;
  return has_filter;
}

std::vector<sock_filter> BuildCallFilter(const FilterRules& rules, bool traps) {
  Code native = LoadWord(kSiteHigh);
  if (rules.futex_site != 0) {
    const Code agent = LoadWord(kSiteLow) +
                       If(BPF_JEQ, static_cast<uint32_t>(rules.call_site), ForAgentCalls(rules)) +
                       If(BPF_JEQ, static_cast<uint32_t>(rules.futex_site), ForAgentFutexes()) +
                       Trace();
    native = std::move(native) + If(BPF_JEQ, rules.futex_site >> 32, agent);
  }
  // The kernel emulates calls to the vsyscall page, and a tracer cannot steer those.
  native = std::move(native) + If(BPF_JEQ, UINT32_MAX, Return(SECCOMP_RET_ERRNO | ENOSYS)) +
           (traps ? ForTrappedCalls() : Trace());
  return IfWord(offsetof(seccomp_data, arch), AUDIT_ARCH_X86_64, native) +
         Return(SECCOMP_RET_TRACE | kForeignCallMark);
}

bool InstallCallFilter(const std::vector<sock_filter>& program) {
  const sock_fprog filter = {static_cast<uint16_t>(program.size()),
                             const_cast<sock_filter*>(program.data())};
  // Without the flag, some kernels slow a filtered process down against speculation.
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) ==
         0;
}

bool TrapTimestampCounter() { return prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0; }

}  // namespace mvx
