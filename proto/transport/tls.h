#ifndef MVX_PROTO_TRANSPORT_TLS_H_
#define MVX_PROTO_TRANSPORT_TLS_H_

#include <openssl/ssl.h>

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/unique_fd.h"
#include "proto/pki/credentials.h"
#include "proto/transport/key_renewal.h"

namespace mvx {

// Mutual TLS 1.3 on a non-blocking socket, for HTTP/2. OpenSSL works on buffers and never touches
// the socket, so that many records cost one system call.
class TlsConnection {
 public:
  // Both return once the peer's certificate is accepted. A follower's must bear `name`. A leader's
  // greeting names `route`, unless that is empty: see route.h.
  static absl::StatusOr<TlsConnection> AsLeader(UniqueFd socket, const Credentials& credentials,
                                                const std::string& name, absl::Time deadline,
                                                const std::string& route = "");
  static absl::StatusOr<TlsConnection> AsFollower(UniqueFd socket, const Credentials& credentials,
                                                  absl::Time deadline);

  int socket() const { return socket_.get(); }
  std::string PeerCertificate() const;

  void LimitKeys(const KeyLimits& limits) { keys_->set_limits(limits); }
  const KeyRenewal& keys() const { return *keys_; }

  // The most that one record holds, and that Write takes.
  static constexpr size_t kRecordSize = 16384;
  bool HasRoomForRecord() const;
  // Encrypts one record, under a new key if one is due. HasRoomForRecord must hold.
  absl::Status Write(std::string_view bytes);
  // Gives the socket as much of what was written as it takes.
  absl::Status Flush();
  bool flushed() const { return BIO_ctrl_pending(network_.get()) == 0; }

  // Receives what the socket has. Returns whether the socket may have more.
  absl::StatusOr<bool> Fill();
  // Decrypts the next piece of what Fill received, if any. The bytes last until the next call.
  absl::StatusOr<std::string_view> Read();

 private:
  static absl::StatusOr<TlsConnection> Create(UniqueFd socket, const Credentials& credentials);
  absl::Status ShakeHands(absl::Time deadline);
  absl::Status Failure();

  UniqueFd socket_;
  // OpenSSL holds its address, so it must not move and has to outlive `ssl_`.
  std::unique_ptr<KeyRenewal> keys_ = std::make_unique<KeyRenewal>();
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_ = {nullptr, SSL_free};
  // The socket's end of OpenSSL's buffers.
  std::unique_ptr<BIO, decltype(&BIO_free)> network_ = {nullptr, BIO_free};
  std::string plain_ = std::string(kRecordSize, '\0');
};

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_TLS_H_
