// Gathers and scatters. No copy could hold their elements, so these are moved one by one.

#include <algorithm>
#include <cstring>

#include "monitor/shm/instructions.h"
#include "monitor/task/task.h"
#include "shm/vector_registers.h"

namespace mvx {

Progress CompleteGather(SegmentMemory& memory, const MemoryInstruction& instruction) {
  Tracee& tracee = memory.task().tracee();
  const Encoding& encoding = instruction.encoding;
  const AddressForm& form = instruction.address;
  const bool gathers = instruction.kind == MemoryInstruction::kGather;
  const bool evex = encoding.family() == Encoding::kEvex;
  const size_t size = instruction.size;
  const size_t index_size = encoding.opcode() & 1 ? 8 : 4;
  const size_t count = encoding.vector_size() / std::max(size, index_size);
  const uint64_t base =
      form.displacement +
      (form.base == AddressForm::kNone ? 0 : tracee.regs.*kGeneralRegisters[form.base]);

  VectorRegisters registers(tracee.ExtendedRegisters());
  const VectorRegisters::Vector indices = registers.Get(form.index);
  VectorRegisters::Vector data = registers.Get(encoding.reg());
  // The elements that are left: as bits with EVEX, else as the signs in a vector.
  uint64_t bits = evex ? registers.GetMask(encoding.mask()) : 0;
  VectorRegisters::Vector signs = registers.Get(encoding.second_source());

  Progress progress;
  for (size_t i = 0; i < count; ++i) {
    if (evex ? (bits >> i & 1) == 0 : signs[(i + 1) * size - 1] < 0x80) continue;
    const int64_t index =
        index_size == 8 ? Load<int64_t>(&indices[8 * i]) : Load<int32_t>(&indices[4 * i]);
    const uint64_t address = base + static_cast<uint64_t>(index) * form.scale;
    uint8_t element[sizeof(uint64_t)];
    memcpy(element, &data[i * size], size);
    const size_t moved = gathers
                             ? memory.Read(AccessOrigin::kInstruction, address, {element, size})
                             : memory.Write(AccessOrigin::kInstruction, address, {element, size});
    if (moved != size) {
      progress.fault = memory.fault();
      break;
    }
    memcpy(&data[i * size], element, size);
    memset(&signs[i * size], 0, size);
    bits &= ~(uint64_t{1} << i);
  }
  if (!progress.fault) {
    std::fill(data.begin() + static_cast<ptrdiff_t>(count * size), data.end(), 0);
    signs = {};
    bits = 0;
  }
  if (gathers) registers.Set(encoding.reg(), data);
  if (evex) {
    registers.SetMask(encoding.mask(), bits);
  } else {
    registers.Set(encoding.second_source(), signs);
  }
  tracee.SetExtendedRegisters(registers.state());
  return progress;
}

}  // namespace mvx
