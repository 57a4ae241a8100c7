#include "base/random.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

namespace mvx {

uint64_t RandomWord() {
  thread_local std::array<uint64_t, 32> words;
  thread_local size_t left = 0;
  if (left == 0) {
    // Going on with predictable values would void the protection.
    if (getentropy(words.data(), sizeof words) != 0) abort();
    left = words.size();
  }
  return words[--left];
}

}  // namespace mvx
