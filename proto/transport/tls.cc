#include "proto/transport/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/pki/pem.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/endpoint.h"
#include "proto/transport/pump.h"

namespace mvx {

namespace {

constexpr size_t kBufferSize = size_t{256} << 10;
// Covers a record's header and tag, and a new key that OpenSSL may announce before it.
constexpr size_t kRecordOverhead = 1024;
constexpr unsigned char kHttp2[] = {2, 'h', '2'};

using Context = std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)>;

// Shows `use` each certificate in `pem`. False if there is none, or it fails for one.
template <typename Use>
bool ForEachCertificate(const std::string& pem, Use use) {
  const std::unique_ptr<BIO, OpenSslDeleter> text(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  for (bool first = true;; first = false) {
    const Certificate certificate(PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr));
    if (certificate == nullptr) return !first;
    if (use(certificate.get(), first) != 1) return false;
  }
}

int ChooseHttp2(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* size,
                const unsigned char* offered, unsigned offered_size, void* /*data*/) {
  return SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, offered, offered_size,
                               kHttp2, sizeof kHttp2) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_ALERT_FATAL;
}

Context CreateContext(const Credentials& credentials) {
  Context owner(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  const auto trust = [context](X509* authority, bool /*first*/) {
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority);
  };
  const auto present = [context](X509* certificate, bool first) {
    return first ? SSL_CTX_use_certificate(context, certificate)
                 : SSL_CTX_add1_chain_cert(context, certificate);
  };
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_num_tickets(context, 0) != 1 ||
      SSL_CTX_set_alpn_protos(context, kHttp2, sizeof kHttp2) != 0 ||
      !ForEachCertificate(credentials.authority, trust) ||
      !ForEachCertificate(credentials.certificate, present) ||
      SSL_CTX_use_PrivateKey(context, ParsePrivateKey(credentials.key).get()) != 1) {
    return {nullptr, SSL_CTX_free};
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_alpn_select_cb(context, ChooseHttp2, nullptr);
  SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
  return owner;
}

bool ExpectName(SSL* ssl, const std::string& name) {
  X509_VERIFY_PARAM* check = SSL_get0_param(ssl);
  if (IsIpAddress(name)) return X509_VERIFY_PARAM_set1_ip_asc(check, name.c_str()) == 1;
  // With or without a dot at its end, it is the same name.
  const std::string bare = name.substr(0, name.size() - (name.ends_with('.') ? 1 : 0));
  X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return X509_VERIFY_PARAM_set1_host(check, bare.c_str(), 0) == 1 &&
         X509_VERIFY_PARAM_add1_host(check, (bare + '.').c_str(), 0) == 1 &&
         SSL_set_tlsext_host_name(ssl, bare.c_str()) == 1;
}

// Whether OpenSSL's reason is an alert with which the peer turns down this end's certificate.
bool IsCertificateAlert(int reason) {
  const int alert = reason - SSL_AD_REASON_OFFSET;
  return (alert >= SSL_AD_NO_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN) ||
         alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_CERTIFICATE_REQUIRED;
}

absl::Status ConnectionClosed() {
  return ConnectFailure(ConnectError::kNotAccepted, "the connection was closed");
}

}  // namespace

absl::StatusOr<TlsConnection> TlsConnection::Create(UniqueFd socket,
                                                    const Credentials& credentials) {
  TlsConnection connection;
  connection.socket_ = std::move(socket);
  const Context context = CreateContext(credentials);
  if (context != nullptr) connection.ssl_.reset(SSL_new(context.get()));
  ERR_clear_error();
  BIO* inner = nullptr;
  BIO* outer = nullptr;
  if (connection.ssl_ == nullptr ||
      BIO_new_bio_pair(&inner, kBufferSize, &outer, kBufferSize) != 1) {
    return absl::InternalError("OpenSSL does not accept the credentials");
  }
  SSL_set_bio(connection.ssl_.get(), inner, inner);
  connection.network_.reset(outer);
  connection.keys_->Watch(connection.ssl_.get());
  return connection;
}

absl::StatusOr<TlsConnection> TlsConnection::AsLeader(UniqueFd socket,
                                                      const Credentials& credentials,
                                                      const std::string& name, absl::Time deadline,
                                                      const std::string& route) {
  MVX_ASSIGN_OR_RETURN(TlsConnection connection, Create(std::move(socket), credentials));
  if (!ExpectName(connection.ssl_.get(), name)) return connection.Failure();
  if (!route.empty()) {
    std::vector<unsigned char> protocols(std::begin(kHttp2), std::end(kHttp2));
    protocols.push_back(route.size());
    protocols.insert(protocols.end(), route.begin(), route.end());
    SSL_set_alpn_protos(connection.ssl_.get(), protocols.data(), protocols.size());
  }
  SSL_set_connect_state(connection.ssl_.get());
  MVX_RETURN_IF_ERROR(connection.ShakeHands(deadline));
  return connection;
}

absl::StatusOr<TlsConnection> TlsConnection::AsFollower(UniqueFd socket,
                                                        const Credentials& credentials,
                                                        absl::Time deadline) {
  MVX_ASSIGN_OR_RETURN(TlsConnection connection, Create(std::move(socket), credentials));
  SSL_set_accept_state(connection.ssl_.get());
  MVX_RETURN_IF_ERROR(connection.ShakeHands(deadline));
  return connection;
}

absl::Status TlsConnection::ShakeHands(absl::Time deadline) {
  for (;;) {
    const int result = SSL_do_handshake(ssl_.get());
    const int error = SSL_get_error(ssl_.get(), result);
    const bool failed =
        result != 1 && error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE;
    // Flush after a failure too, so that the peer gets the alert and learns why.
    absl::Status status = Flush();
    if (failed) return Failure();
    if (result == 1) return absl::OkStatus();
    if (status.ok() && !AwaitSocket(socket(), flushed() ? POLLIN : POLLIN | POLLOUT, deadline)) {
      return absl::DeadlineExceededError("the handshake timed out");
    }
    if (status.ok()) status = Fill().status();
    if (!status.ok())
      return ConnectFailure(ConnectError::kHungUp, "it hung up during the TLS handshake");
  }
}

absl::Status TlsConnection::Failure() {
  const int64_t verdict = SSL_get_verify_result(ssl_.get());
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  const bool rejected = IsCertificateAlert(ERR_GET_REASON(ERR_peek_error()));
  ERR_clear_error();
  if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
    return ConnectFailure(ConnectError::kOtherName, "its certificate is for another name");
  }
  if (verdict != X509_V_OK) {
    return ConnectFailure(
        ConnectError::kUntrusted,
        absl::StrCat("its certificate is not trusted: ", X509_verify_cert_error_string(verdict)));
  }
  if (reason == nullptr) return ConnectionClosed();
  return ConnectFailure(rejected ? ConnectError::kNotAccepted : ConnectError::kTlsFailed,
                        absl::StrCat("TLS failed: ", reason));
}

std::string TlsConnection::PeerCertificate() const {
  const Certificate certificate(SSL_get1_peer_certificate(ssl_.get()));
  return certificate != nullptr ? ToPem(certificate) : "";
}

bool TlsConnection::HasRoomForRecord() const {
  return BIO_ctrl_get_write_guarantee(SSL_get_wbio(ssl_.get())) >= kRecordSize + kRecordOverhead;
}

absl::Status TlsConnection::Write(std::string_view bytes) {
  if (!keys_->RenewIfDue(ssl_.get())) return Failure();
  size_t written = 0;
  return SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &written) == 1 ? absl::OkStatus()
                                                                             : Failure();
}

absl::Status TlsConnection::Flush() {
  while (!flushed()) {
    char* bytes = nullptr;
    const int size = BIO_nread0(network_.get(), &bytes);
    const ssize_t sent = send(socket(), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) return errno == EAGAIN ? absl::OkStatus() : SocketFailure(errno);
    BIO_nread(network_.get(), &bytes, static_cast<int>(sent));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> TlsConnection::Fill() {
  char* room = nullptr;
  const int size = BIO_nwrite0(network_.get(), &room);
  if (size <= 0) return true;
  const ssize_t count = recv(socket(), room, size, MSG_DONTWAIT);
  if (count < 0 && errno == EAGAIN) return false;
  if (count < 0) return SocketFailure(errno);
  if (count == 0) return ConnectionClosed();
  BIO_nwrite(network_.get(), &room, static_cast<int>(count));
  return count == size;
}

absl::StatusOr<std::string_view> TlsConnection::Read() {
  if (BIO_ctrl_wpending(network_.get()) == 0 && SSL_pending(ssl_.get()) == 0) return "";
  // Another user of OpenSSL on this thread may have left an error, which would count as ours.
  if (ERR_peek_error() != 0) ERR_clear_error();
  size_t size = 0;
  if (SSL_read_ex(ssl_.get(), plain_.data(), plain_.size(), &size) == 1) {
    return std::string_view(plain_.data(), size);
  }
  if (SSL_get_error(ssl_.get(), 0) == SSL_ERROR_WANT_READ) return "";
  return Failure();
}

}  // namespace mvx
