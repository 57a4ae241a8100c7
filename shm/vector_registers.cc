#include "shm/vector_registers.h"

#include <cpuid.h>

#include <cstring>

#include "proto/record.h"

namespace mvx {

namespace {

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

}  // namespace

template <typename Visit>
void VectorRegisters::ForParts(int number, Visit visit) {
  const auto index = static_cast<size_t>(number % 16);
  if (number >= 16) return visit({kUpperVectors, 64 * index, 0, 64});
  visit({kSse, 16 * index, 0, 16});
  visit({kAvx, 16 * index, 16, 16});
  visit({kUpperHalves, 32 * index, 32, 32});
}

void VectorRegisters::Read(const Part& part, uint8_t* value) const {
  const size_t offset = OffsetOf(part.component);
  if (offset == 0 || offset + part.in_component + part.size > state_.size()) return;
  memcpy(value + part.in_register, &state_[offset + part.in_component], part.size);
}

void VectorRegisters::Write(const Part& part, const uint8_t* value) {
  const size_t offset = OffsetOf(part.component);
  if (offset == 0 || offset + part.in_component + part.size > state_.size()) return;
  char* place = &state_[offset + part.in_component];
  if (memcmp(place, value + part.in_register, part.size) == 0) return;
  memcpy(place, value + part.in_register, part.size);
  Store(&state_[kInUseOffset], Load<uint64_t>(&state_[kInUseOffset]) | 1U << part.component);
}

VectorRegisters::Vector VectorRegisters::Get(int number) const {
  Vector value = {};
  ForParts(number, [&](const Part& part) { Read(part, value.data()); });
  return value;
}

void VectorRegisters::Set(int number, const Vector& value) {
  ForParts(number, [&](const Part& part) { Write(part, value.data()); });
}

uint64_t VectorRegisters::GetMask(int number) const {
  uint64_t value = 0;
  Read({kMasks, sizeof value * number, 0, sizeof value}, reinterpret_cast<uint8_t*>(&value));
  return value;
}

void VectorRegisters::SetMask(int number, uint64_t value) {
  Write({kMasks, sizeof value * number, 0, sizeof value}, reinterpret_cast<uint8_t*>(&value));
}

}  // namespace mvx
