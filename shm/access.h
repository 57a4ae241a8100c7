// The access protocol: what the leader publishes of an access, and how a follower checks it.
// Agents and monitors run the same code. Freestanding.

#ifndef MVX_SHM_ACCESS_H_
#define MVX_SHM_ACCESS_H_

#include <cstddef>
#include <cstdint>

#include "kernel/layout.h"
#include "proto/access.h"

namespace mvx {

// One access, within one segment and of at most kMaxAccess bytes.
struct Access {
  AccessKind kind = AccessKind::kRead;
  AccessOrigin origin = AccessOrigin::kInstruction;
  bool continued = false;
  // The outcome, with `done`.
  bool faulted = false;
  uint32_t size = 0;
  uint32_t done = 0;
  // The variant's own.
  uint64_t address = 0;
  const uint8_t* given = nullptr;
  uint8_t* taken = nullptr;
};

// The room that EncodeRequest needs.
inline constexpr size_t kMaxRequest = sizeof(AccessHeader) + kMaxAccess;

// Whether an agent publishes only a digest of what the access gives. With --shm-pointers followers
// need all of it, to tell an equivalent pointer from a difference.
constexpr bool IsDigested(const Access& access, bool pointers) {
  return !pointers && GivenSize(access.kind, access.size) > 256;
}

// Writes the record as it is announced, and returns its size.
size_t EncodeRequest(const Access& access, const Layout& layout, bool digested, uint8_t* record);

// Gives that record the access's outcome, and returns the number of taken bytes that must follow.
size_t EncodeOutcome(const Access& access, uint8_t* record);

// Whether the leader's record, which must be well formed, asks for what `access` does. With
// `exempt` it may give other data.
bool MatchesRequest(const Access& access, const uint8_t* record, const Layout& layout,
                    bool pointers, bool exempt = false);

// Gives `access` the outcome in a record that matches it.
void TakeOutcome(const uint8_t* record, Access& access);

// What a modifying access leaves of the value `old`. Each has `access.size` bytes.
void Modify(const Access& access, const uint8_t* old, uint8_t* changed);

// A follower's shadow holds what its variant has written. Where the leader has read the equivalent
// of a pointer in there, the access takes the variant's own. Any other value came from outside, and
// is the same in all variants. `shadow` is that of the access's address.
void ApplyToShadow(Access& access, uint8_t* shadow, const Layout& layout);

}  // namespace mvx

#endif  // MVX_SHM_ACCESS_H_
