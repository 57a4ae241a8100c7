#include "proto/transport/key_renewal.h"

namespace mvx {

void KeyRenewal::Watch(SSL* ssl) {
  SSL_set_msg_callback_arg(ssl, this);
  SSL_set_msg_callback(ssl, [](int sent, int /*version*/, int type, const void* bytes, size_t size,
                               SSL* /*ssl*/, void* data) {
    auto& self = *static_cast<KeyRenewal*>(data);
    Wear& wear = sent != 0 ? self.sending_ : self.receiving_;
    if (type == SSL3_RT_HEADER) ++wear.records;
    if (type == SSL3_RT_HANDSHAKE && size > 0 &&
        *static_cast<const uint8_t*>(bytes) == SSL3_MT_KEY_UPDATE) {
      wear = {.renewals = wear.renewals + 1};
    }
  });
}

bool KeyRenewal::RenewIfDue(SSL* ssl) {
  const auto is_due = [this, now = Clock::now()](const Wear& wear) {
    return wear.records >= limits_.records || now - wear.since >= limits_.age;
  };
  // A request renews this end's key too.
  if (!receiving_.requested && is_due(receiving_)) {
    receiving_.requested = true;
    return SSL_key_update(ssl, SSL_KEY_UPDATE_REQUESTED) == 1;
  }
  return !is_due(sending_) || SSL_key_update(ssl, SSL_KEY_UPDATE_NOT_REQUESTED) == 1;
}

}  // namespace mvx
