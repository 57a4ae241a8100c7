// How words travel from the leader to a replica. Both sides use this.

#ifndef MVX_MONITOR_PARTIAL_WORDS_H_
#define MVX_MONITOR_PARTIAL_WORDS_H_

#include <sys/user.h>

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "kernel/layout.h"
#include "proto/partial.pb.h"

namespace mvx {

// What the leader says of a word that holds one of its addresses.
enum class WordKind : uint8_t {
  kTarget,
  // A target that glibc has hidden with its pointer guard.
  kGuarded,
  // The word could be a target, but the profile lacks it. It is not translated.
  kMissing,
  // The word gets no mark.
  kData,
};

inline constexpr int kGuardRotation = 17;
constexpr uint64_t Unguard(uint64_t word, uint64_t guard) {
  return std::rotr(word, kGuardRotation) ^ guard;
}
constexpr uint64_t Guard(uint64_t address, uint64_t guard) {
  return std::rotl(address ^ guard, kGuardRotation);
}

using GeneralValues = std::array<uint64_t, 16>;
GeneralValues GeneralOf(const user_regs_struct& regs);
void SetGeneral(const GeneralValues& values, user_regs_struct& regs);

void SetContent(std::span<const uint64_t> words, wire::Words& out);
void AddMark(size_t index, WordKind kind, wire::Words& out);

// Brings a replica's words up to date with the leader's.
//
// A word that already equals the leader's stays, whether as it is or in translation. So a pointer
// that a gate has made needs no profile, and an address that a gate took from its input is never
// translated afterwards, even if it is a target.
struct WordMerger {
  Layout layout;
  uint64_t guard = 0;
  // Targets that are translated although the replica has them as they are.
  std::vector<Range> declared;
  // Merge calls this for each kMissing word that it copies.
  std::function<void(uint64_t)> on_missing;

  // `own` is at most a page. Fails if `leaders` does not fit it.
  bool Merge(const wire::Words& leaders, std::span<uint64_t> own) const;
};

}  // namespace mvx

#endif  // MVX_MONITOR_PARTIAL_WORDS_H_
