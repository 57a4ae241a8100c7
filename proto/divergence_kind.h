#ifndef MVX_PROTO_DIVERGENCE_KIND_H_
#define MVX_PROTO_DIVERGENCE_KIND_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace mvx {

// What differed between a follower's variant and the leader's.
enum class DivergenceKind : uint8_t {
  kCall,
  kArgument,
  kData,
  kSignal,
  kSync,
  kShm,
  kTimeout,
  kUnknown,  // Stands for any other name that a follower sends.
};

// The names on the wire, in reports and in metrics, in the order of the kinds.
inline constexpr std::array kDivergenceKindNames = {"call", "argument", "data",    "signal",
                                                    "sync", "shm",      "timeout", "unknown"};

constexpr const char* NameOf(DivergenceKind kind) {
  return kDivergenceKindNames[static_cast<size_t>(kind)];
}

constexpr DivergenceKind ParseDivergenceKind(std::string_view name) {
  const auto* first = kDivergenceKindNames.begin();
  return static_cast<DivergenceKind>(std::find(first, kDivergenceKindNames.end() - 1, name) -
                                     first);
}

}  // namespace mvx

#endif  // MVX_PROTO_DIVERGENCE_KIND_H_
