#include "kernel/seccomp_chain.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>

#include "proto/record.h"

namespace mvx {

namespace {

// The kernel's limit for a chain, and what it charges for each filter beside its instructions.
constexpr size_t kMaxChainCost = 32768;
constexpr size_t kFilterCost = 4;

bool IsValidInstruction(const sock_filter& instruction, size_t following) {
  const auto& [code, if_true, if_false, k] = instruction;
  const int operation = BPF_OP(code);
  if (code > UINT8_MAX) return false;
  switch (BPF_CLASS(code)) {
    case BPF_ALU:
      if (operation == BPF_NEG) return BPF_SRC(code) == BPF_K;
      if (BPF_SRC(code) == BPF_K &&
          (operation == BPF_DIV ? k == 0
                                : (operation == BPF_LSH || operation == BPF_RSH) && k >= 32))
        return false;
      return operation < BPF_NEG || operation == BPF_XOR;
    case BPF_JMP:
      if (operation == BPF_JA) return BPF_SRC(code) == BPF_K && k < following;
      return operation <= BPF_JSET && if_true < following && if_false < following;
    case BPF_RET:
      return code == (BPF_RET | BPF_K) || code == (BPF_RET | BPF_A);
    case BPF_MISC:
      return code == (BPF_MISC | BPF_TAX) || code == (BPF_MISC | BPF_TXA);
    case BPF_ST:
    case BPF_STX:
      return code == BPF_CLASS(code) && k < BPF_MEMWORDS;
    default:
      if (code == (BPF_LD | BPF_W | BPF_ABS)) return k < sizeof(seccomp_data) && k % 4 == 0;
      return BPF_SIZE(code) == BPF_W && (BPF_MODE(code) == BPF_IMM || BPF_MODE(code) == BPF_LEN ||
                                         (BPF_MODE(code) == BPF_MEM && k < BPF_MEMWORDS));
  }
}

uint32_t Calculate(int operation, uint32_t a, uint32_t b) {
  switch (operation) {
    case BPF_ADD:
      return a + b;
    case BPF_SUB:
      return a - b;
    case BPF_MUL:
      return a * b;
    case BPF_DIV:
      return a / b;
    case BPF_OR:
      return a | b;
    case BPF_AND:
      return a & b;
    case BPF_LSH:
      return a << b % 32;
    case BPF_RSH:
      return a >> b % 32;
    case BPF_NEG:
      return -a;
    default:
      return a ^ b;
  }
}

uint32_t JumpDistance(const sock_filter& jump, uint32_t a, uint32_t b) {
  const int test = BPF_OP(jump.code);
  if (test == BPF_JA) return jump.k;
  const bool holds = test == BPF_JEQ   ? a == b
                     : test == BPF_JGT ? a > b
                     : test == BPF_JGE ? a >= b
                                       : (a & b) != 0;
  return holds ? jump.jt : jump.jf;
}

// Empty if the program looks beyond the first `known` bytes of `data`.
std::optional<uint32_t> Evaluate(const SeccompChain::Program& program, const seccomp_data& data,
                                 size_t known) {
  uint32_t a = 0;
  uint32_t x = 0;
  std::array<uint32_t, BPF_MEMWORDS> memory = {};
  for (auto next = program.begin();; ++next) {
    const uint16_t code = next->code;
    const uint32_t k = next->k;
    const uint32_t operand = BPF_SRC(code) == BPF_X ? x : k;
    switch (BPF_CLASS(code)) {
      case BPF_ALU:
        if (BPF_OP(code) == BPF_DIV && operand == 0) return SECCOMP_RET_KILL_THREAD;
        a = Calculate(BPF_OP(code), a, operand);
        break;
      case BPF_JMP:
        next += JumpDistance(*next, a, operand);
        break;
      case BPF_RET:
        return BPF_RVAL(code) == BPF_A ? a : k;
      case BPF_MISC:
        a = x = BPF_MISCOP(code) == BPF_TAX ? a : x;
        break;
      case BPF_ST:
      case BPF_STX:
        memory[k] = code == BPF_ST ? a : x;
        break;
      default:
        if (BPF_MODE(code) == BPF_ABS && k >= known) return std::nullopt;
        (BPF_CLASS(code) == BPF_LD ? a : x) =
            BPF_MODE(code) == BPF_ABS   ? Load<uint32_t>(reinterpret_cast<const char*>(&data) + k)
            : BPF_MODE(code) == BPF_MEM ? memory[k]
            : BPF_MODE(code) == BPF_LEN ? static_cast<uint32_t>(sizeof data)
                                        : k;
    }
  }
}

}  // namespace

bool SeccompChain::IsValid(const Program& program) {
  if (program.empty() || program.size() > BPF_MAXINSNS || BPF_CLASS(program.back().code) != BPF_RET)
    return false;
  size_t following = program.size();
  return std::ranges::all_of(program, [&following](const sock_filter& instruction) {
    return IsValidInstruction(instruction, --following);
  });
}

SeccompChain::Program SeccompChain::Strict() {
  Program program = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const uint32_t number : {SYS_read, SYS_write, SYS_exit, SYS_rt_sigreturn}) {
    program.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1));
    program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD));
  return program;
}

SeccompChain::SeccompChain(Program program, std::shared_ptr<const SeccompChain> earlier)
    : program_(std::move(program)),
      earlier_(std::move(earlier)),
      cost_(program_.size() + kFilterCost + (earlier_ != nullptr ? earlier_->cost_ : 0)) {}

uint32_t SeccompChain::Verdict(const Call& call, uint64_t site) const {
  const bool is_foreign = call.number >> 32 == 1;
  seccomp_data data = {
      static_cast<int>(call.number), is_foreign ? AUDIT_ARCH_I386 : AUDIT_ARCH_X86_64, site, {}};
  std::ranges::copy(call.args, data.args);
  const auto rank = [](uint32_t verdict) {
    return static_cast<int32_t>(verdict & SECCOMP_RET_ACTION_FULL);
  };
  uint32_t strictest = SECCOMP_RET_ALLOW;
  for (const SeccompChain* link = this; link != nullptr; link = link->earlier_.get()) {
    const uint32_t verdict = Evaluate(link->program_, data, sizeof data).value_or(0);
    if (rank(verdict) < rank(strictest)) strictest = verdict;
  }
  return strictest;
}

bool SeccompChain::AlwaysAllows(uint32_t number) const {
  const seccomp_data data = {static_cast<int>(number), AUDIT_ARCH_X86_64, 0, {}};
  for (const SeccompChain* link = this; link != nullptr; link = link->earlier_.get()) {
    if (Evaluate(link->program_, data, offsetof(seccomp_data, instruction_pointer)) !=
        SECCOMP_RET_ALLOW)
      return false;
  }
  return true;
}

bool SeccompChain::Extends(const SeccompChain* other) const {
  const SeccompChain* link = this;
  while (link != nullptr && link != other) link = link->earlier_.get();
  return link == other;
}

bool SeccompChain::HasRoomFor(size_t count) const { return cost_ + count <= kMaxChainCost; }

}  // namespace mvx
