#ifndef MVX_BASE_SHA256_H_
#define MVX_BASE_SHA256_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mvx {

// Both return the 32 raw bytes of the digest.
std::string Sha256(std::string_view bytes);
// Reads the file from its start, without moving its offset.
absl::StatusOr<std::string> Sha256OfFile(int fd);

}  // namespace mvx

#endif  // MVX_BASE_SHA256_H_
