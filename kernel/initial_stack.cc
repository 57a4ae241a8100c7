#include "kernel/initial_stack.h"

#include <elf.h>

#include <utility>

#include "proto/record.h"

namespace mvx {

uint64_t InitialStack::Word(size_t index) const {
  return index < bytes_.size() / 8 ? Load<uint64_t>(&bytes_[8 * index]) : 0;
}

void InitialStack::SetWord(size_t index, uint64_t value) { Store(&bytes_[8 * index], value); }

std::optional<InitialStack> InitialStack::Parse(std::string bytes) {
  InitialStack stack;
  stack.bytes_ = std::move(bytes);
  size_t index = 1;  // After argc come two lists that each end with a zero.
  for (int list = 0; list < 2; ++list, ++index) {
    while (stack.Word(index) != 0) ++index;
  }
  stack.auxiliary_start_ = index;
  while (stack.Word(index) != AT_NULL) index += 2;
  stack.auxiliary_end_ = index;
  if (index >= stack.bytes_.size() / 8) return std::nullopt;
  return stack;
}

uint64_t InitialStack::Get(uint64_t type) const {
  for (size_t index = auxiliary_start_; index < auxiliary_end_; index += 2) {
    if (Word(index) == type) return Word(index + 1);
  }
  return 0;
}

void InitialStack::Set(uint64_t type, uint64_t value) {
  for (size_t index = auxiliary_start_; index < auxiliary_end_; index += 2) {
    if (Word(index) == type) SetWord(index + 1, value);
  }
}

void InitialStack::Relocate(const std::function<uint64_t(uint64_t)>& translate) {
  for (size_t index = 1; index < auxiliary_start_; ++index) {
    if (Word(index) != 0) SetWord(index, translate(Word(index)));
  }
  for (const uint64_t type : {AT_PHDR, AT_BASE, AT_ENTRY, AT_PLATFORM, AT_BASE_PLATFORM, AT_RANDOM,
                              AT_EXECFN, AT_SYSINFO_EHDR}) {
    Set(type, translate(Get(type)));
  }
}

}  // namespace mvx
