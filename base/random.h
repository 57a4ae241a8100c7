// Randomness that a variant cannot predict.

#ifndef MVX_BASE_RANDOM_H_
#define MVX_BASE_RANDOM_H_

#include <cstdint>

namespace mvx {

uint64_t RandomWord();

// At least 0 and less than 1.
inline double RandomFraction() { return static_cast<double>(RandomWord() >> 11) * 0x1p-53; }

// For the standard algorithms.
struct SecretRandom {
  using result_type = uint64_t;
  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return UINT64_MAX; }
  uint64_t operator()() const { return RandomWord(); }
};

}  // namespace mvx

#endif  // MVX_BASE_RANDOM_H_
