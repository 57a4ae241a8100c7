#ifndef MVX_TESTS_FUZZ_OWN_SLOT_H_
#define MVX_TESTS_FUZZ_OWN_SLOT_H_

#include <unistd.h>

#include <cstddef>

#include "agents/abi/shared.h"

namespace mvx {

// For a program that runs under mvx.
inline Slot& OwnSlot() {
  Slot* slot = nullptr;
  asm volatile("mov %%gs:%c1, %0" : "=r"(slot) : "i"(offsetof(Slot, frame.self)));
  return *slot;
}

// The first few calls get their site patched, and the rest go through the agent.
inline void MakeCalls() {
  for (int i = 0; i < 10; ++i) getppid();
}

}  // namespace mvx

#endif  // MVX_TESTS_FUZZ_OWN_SLOT_H_
