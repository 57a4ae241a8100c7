#ifndef MVX_PROTO_PKI_AUTHORITY_H_
#define MVX_PROTO_PKI_AUTHORITY_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "proto/pki/credentials.h"

namespace mvx {

// A certificate authority, as PEM text. Whoever has its key can pose as any host.
struct Authority {
  std::string certificate;
  std::string key;
};

absl::StatusOr<Authority> CreateAuthority(absl::Time now = absl::Now());

// Issues a new key and certificate. For a follower, `name` is the host name or IP address by which
// leaders reach it.
absl::StatusOr<Credentials> Issue(const Authority& authority, Role role, const std::string& name,
                                  absl::Time now = absl::Now());

}  // namespace mvx

#endif  // MVX_PROTO_PKI_AUTHORITY_H_
