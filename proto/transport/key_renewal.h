#ifndef MVX_PROTO_TRANSPORT_KEY_RENEWAL_H_
#define MVX_PROTO_TRANSPORT_KEY_RENEWAL_H_

#include <openssl/ssl.h>

#include <chrono>
#include <cstdint>

#include "base/clock.h"

namespace mvx {

// When a TLS key is due to be replaced.
struct KeyLimits {
  // At most 4 GiB. RFC 8446 deems AES-GCM safe for about ninety times as many.
  uint64_t records = uint64_t{1} << 18;
  Clock::duration age = std::chrono::hours(1);
};

// Replaces both keys of a TLS 1.3 connection before they wear out, which OpenSSL leaves to its
// user. A run may last for months. The peer may never renew its key by itself, so it is asked to.
class KeyRenewal {
 public:
  // Has OpenSSL report the connection's records to this object.
  void Watch(SSL* ssl);
  void set_limits(const KeyLimits& limits) { limits_ = limits; }

  // Call it before each write, which then carries the KeyUpdate. False if OpenSSL refuses.
  bool RenewIfDue(SSL* ssl);

  // How often each direction has had a new key.
  uint64_t sending_renewals() const { return sending_.renewals; }
  uint64_t receiving_renewals() const { return receiving_.renewals; }

 private:
  struct Wear {
    uint64_t renewals = 0;
    uint64_t records = 0;
    Clock::time_point since = Clock::now();
    // TLS forbids a second request before the peer has answered the first.
    bool requested = false;
  };

  KeyLimits limits_;
  Wear sending_;
  Wear receiving_;
};

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_KEY_RENEWAL_H_
