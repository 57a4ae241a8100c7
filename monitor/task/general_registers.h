#ifndef MVX_MONITOR_TASK_GENERAL_REGISTERS_H_
#define MVX_MONITOR_TASK_GENERAL_REGISTERS_H_

#include <sys/user.h>

#include <array>
#include <cstdint>

namespace mvx {

// The general registers, by their numbers in an instruction.
inline constexpr std::array kGeneralRegisters = {
    &user_regs_struct::rax, &user_regs_struct::rcx, &user_regs_struct::rdx, &user_regs_struct::rbx,
    &user_regs_struct::rsp, &user_regs_struct::rbp, &user_regs_struct::rsi, &user_regs_struct::rdi,
    &user_regs_struct::r8,  &user_regs_struct::r9,  &user_regs_struct::r10, &user_regs_struct::r11,
    &user_regs_struct::r12, &user_regs_struct::r13, &user_regs_struct::r14, &user_regs_struct::r15};

// The bits of eflags that arithmetic sets.
inline constexpr uint64_t kArithmeticFlags = 0x8d5;

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_GENERAL_REGISTERS_H_
