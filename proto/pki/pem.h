#ifndef MVX_PROTO_PKI_PEM_H_
#define MVX_PROTO_PKI_PEM_H_

#include <openssl/evp.h>
#include <openssl/x509.h>

#include <memory>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace mvx {

struct OpenSslDeleter {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(X509* certificate) const { X509_free(certificate); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
};
using Certificate = std::unique_ptr<X509, OpenSslDeleter>;
using PrivateKey = std::unique_ptr<EVP_PKEY, OpenSslDeleter>;

// Each reads the first object of its kind, and returns null if there is none. A key that needs a
// passphrase counts as none.
Certificate ParseCertificate(std::string_view pem);
PrivateKey ParsePrivateKey(std::string_view pem);

std::string ToPem(const Certificate& certificate);
std::string ToPem(const PrivateKey& key);

absl::Time ValidFrom(const Certificate& certificate);
absl::Time ValidUntil(const Certificate& certificate);

}  // namespace mvx

#endif  // MVX_PROTO_PKI_PEM_H_
