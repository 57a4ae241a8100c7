#include "monitor/task/meeting.h"

#include <string>

#include "kernel/layout.h"
#include "monitor/task/general_registers.h"
#include "monitor/task/guard_steps.h"
#include "proto/record.h"

namespace mvx {

std::vector<uint64_t> RegisterWords(Tracee& tracee) {
  // Where the layout of xsave has those three, on every processor.
  constexpr Range kParts[] = {{160, 416}, {32, 160}, {576, 832}};
  std::vector<uint64_t> words;
  words.reserve(kRegisterWords);
  for (const auto member : kGeneralRegisters) words.push_back(tracee.regs.*member);
  std::string extended = tracee.ExtendedRegisters();
  extended.resize(kParts[2].end);
  for (const Range part : kParts) {
    for (uint64_t at = part.start; at < part.end; at += sizeof(uint64_t))
      words.push_back(Load<uint64_t>(&extended[at]));
  }
  return words;
}

GuardValues GuardsOf(Tracee& tracee) {
  return tracee.Read<GuardValues>(tracee.regs.fs_base + kGuardsOffset).value_or(GuardValues());
}

}  // namespace mvx
