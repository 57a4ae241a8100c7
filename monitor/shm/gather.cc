// Gathers and scatters. No copy could hold their elements, so these are moved one by one.

#include <cpuid.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "monitor/shm/instructions.h"
#include "monitor/task/task.h"
#include "proto/record.h"

namespace mvx {

namespace {

// The value of a vector or mask register.
using Vector = std::array<uint8_t, 64>;

// These describe a thread's extended state, as ptrace gives it.
enum Component : uint8_t { kSse = 1, kAvx = 2, kMasks = 5, kUpperHalves = 6, kUpperVectors = 7 };
constexpr size_t kSseOffset = 160;
// The set of components that are not in their initial state.
constexpr size_t kInUseOffset = 512;

// 0 if this processor lacks the component.
size_t OffsetOf(int component) {
  static const std::array<size_t, 8> offsets = [] {
    std::array<size_t, 8> found = {0, kSseOffset};
    for (unsigned i = kAvx; i < found.size(); ++i) {
      unsigned size = 0;
      unsigned offset = 0;
      unsigned unused = 0;
      if (__get_cpuid_count(0xd, i, &size, &offset, &unused, &unused) != 0) found[i] = offset;
    }
    return found;
  }();
  return offsets[component];
}

// Some bytes of one register, within one component of the state.
struct RegisterPart {
  int component = 0;
  size_t in_component = 0;
  size_t in_register = 0;
  size_t size = 0;

  // Null if this processor lacks the part. It then reads as zeros, and cannot be set.
  char* In(std::string& state) const {
    const size_t offset = OffsetOf(component);
    if (offset == 0 || offset + in_component + size > state.size()) return nullptr;
    return &state[offset + in_component];
  }
};

std::vector<RegisterPart> VectorRegister(size_t number) {
  const size_t index = number % 16;
  if (number >= 16) return {{kUpperVectors, 64 * index, 0, 64}};
  return {
      {kSse, 16 * index, 0, 16}, {kAvx, 16 * index, 16, 16}, {kUpperHalves, 32 * index, 32, 32}};
}

std::vector<RegisterPart> MaskRegister(size_t number) { return {{kMasks, 8 * number, 0, 8}}; }

Vector GetRegister(std::string& state, const std::vector<RegisterPart>& parts) {
  Vector value = {};
  for (const RegisterPart& part : parts) {
    if (const char* place = part.In(state)) memcpy(&value[part.in_register], place, part.size);
  }
  return value;
}

void SetRegister(std::string& state, const std::vector<RegisterPart>& parts, const Vector& value) {
  for (const RegisterPart& part : parts) {
    char* place = part.In(state);
    if (place == nullptr || memcmp(place, &value[part.in_register], part.size) == 0) continue;
    memcpy(place, &value[part.in_register], part.size);
    Store(&state[kInUseOffset], Load<uint64_t>(&state[kInUseOffset]) | 1U << part.component);
  }
}

}  // namespace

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

  std::string state = tracee.ExtendedRegisters();
  const Vector indices = GetRegister(state, VectorRegister(form.index));
  Vector data = GetRegister(state, VectorRegister(encoding.reg()));
  // The elements that are left: as bits with EVEX, else as the signs in a vector.
  const std::vector<RegisterPart> mask =
      evex ? MaskRegister(encoding.mask()) : VectorRegister(encoding.second_source());
  Vector left = GetRegister(state, mask);

  Progress progress;
  for (size_t i = 0; i < count; ++i) {
    if (evex ? (left[i / 8] >> i % 8 & 1) == 0 : left[(i + 1) * size - 1] < 0x80) continue;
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
    if (evex) {
      left[i / 8] &= ~(1 << i % 8);
    } else {
      memset(&left[i * size], 0, size);
    }
  }
  if (!progress.fault) {
    std::fill(data.begin() + static_cast<ptrdiff_t>(count * size), data.end(), 0);
    left = {};
  }
  if (gathers) SetRegister(state, VectorRegister(encoding.reg()), data);
  SetRegister(state, mask, left);
  tracee.SetExtendedRegisters(std::move(state));
  return progress;
}

}  // namespace mvx
