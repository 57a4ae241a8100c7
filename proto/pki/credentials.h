#ifndef MVX_PROTO_PKI_CREDENTIALS_H_
#define MVX_PROTO_PKI_CREDENTIALS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace mvx {

enum class Role : uint8_t { kLeader, kFollower };

// The files of a credentials folder.
inline constexpr char kAuthorityFile[] = "ca.pem";
inline constexpr char kCertificateFile[] = "cert.pem";
inline constexpr char kKeyFile[] = "key.pem";

// One host's identity and whom it trusts, as PEM text.
struct Credentials {
  std::string authority;
  std::string certificate;
  std::string key;
  absl::Time expiry;
};

// Returns `flag` unless it is empty, else $MVX_CREDENTIALS, else the first of ~/.config/mvx and
// /etc/mvx that holds a certificate.
absl::StatusOr<std::string> FindCredentials(const std::string& flag);

// Reads a folder and checks all that can be checked without a peer. TLS would refuse the same
// mistakes, but could not say which one was made.
absl::StatusOr<Credentials> LoadCredentials(const std::string& folder, Role role,
                                            absl::Time now = absl::Now());

// Whether a certificate's extended key usage names `role` and not the other. TLS alone would let
// one that names neither, or both, act as a leader.
bool HasRole(std::string_view certificate_pem, Role role);

}  // namespace mvx

#endif  // MVX_PROTO_PKI_CREDENTIALS_H_
