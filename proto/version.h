#ifndef MVX_PROTO_VERSION_H_
#define MVX_PROTO_VERSION_H_

#include <cstdint>

namespace mvx {

// A leader and a follower work together only if their protocol versions are equal.
inline constexpr uint32_t kProtocolVersion = 1;

}  // namespace mvx

#endif  // MVX_PROTO_VERSION_H_
