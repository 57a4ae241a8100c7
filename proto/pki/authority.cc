#include "proto/pki/authority.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/pki/pem.h"
#include "proto/transport/endpoint.h"

namespace mvx {
namespace {

constexpr absl::Duration kDay = absl::Hours(24);
constexpr absl::Duration kAuthorityLifetime = absl::Hours(24 * 3650);
constexpr absl::Duration kHostLifetime = absl::Hours(24 * 730);
constexpr size_t kMaxCommonNameSize = 64;

struct Extension {
  int nid;
  std::string value;
};

struct Identity {
  Certificate certificate;
  PrivateKey key;
};

absl::Status OpenSslError() {
  char text[256] = {};
  ERR_error_string_n(ERR_get_error(), text, sizeof(text));
  ERR_clear_error();
  return absl::InternalError(absl::StrCat("cannot create a certificate: ", text));
}

bool AddExtension(X509* subject, X509* issuer, const Extension& extension) {
  X509V3_CTX context = {};
  X509V3_set_ctx(&context, issuer, subject, nullptr, nullptr, 0);
  X509_EXTENSION* encoded =
      X509V3_EXT_conf_nid(nullptr, &context, extension.nid, extension.value.c_str());
  const bool added = encoded != nullptr && X509_add_ext(subject, encoded, -1) == 1;
  X509_EXTENSION_free(encoded);
  return added;
}

// Without an `issuer` the certificate signs itself.
absl::StatusOr<Identity> CreateIdentity(const std::string& name, absl::Time now, absl::Time expiry,
                                        std::vector<Extension> extensions, const Identity* issuer) {
  Identity identity = {Certificate(X509_new()), PrivateKey(EVP_EC_gen("P-256"))};
  if (identity.certificate == nullptr || identity.key == nullptr) return OpenSslError();
  if (issuer == nullptr) issuer = &identity;
  X509* subject = identity.certificate.get();
  X509* signer = issuer->certificate.get();

  uint64_t serial = 0;
  const std::string common_name = name.substr(0, kMaxCommonNameSize);
  extensions.push_back({NID_subject_key_identifier, "hash"});
  extensions.push_back({NID_authority_key_identifier, "keyid"});
  const bool created =
      X509_set_version(subject, X509_VERSION_3) == 1 &&
      RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof(serial)) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(subject), serial | 1) == 1 &&
      // Backdated, for hosts whose clocks are behind.
      ASN1_TIME_set(X509_getm_notBefore(subject), absl::ToTimeT(now - kDay)) != nullptr &&
      ASN1_TIME_set(X509_getm_notAfter(subject), absl::ToTimeT(expiry)) != nullptr &&
      X509_NAME_add_entry_by_NID(X509_get_subject_name(subject), NID_commonName, MBSTRING_UTF8,
                                 reinterpret_cast<const unsigned char*>(common_name.c_str()), -1,
                                 -1, 0) == 1 &&
      X509_set_issuer_name(subject, X509_get_subject_name(signer)) == 1 &&
      X509_set_pubkey(subject, identity.key.get()) == 1 &&
      std::ranges::all_of(extensions,
                          [&](const Extension& e) { return AddExtension(subject, signer, e); }) &&
      X509_sign(subject, issuer->key.get(), EVP_sha256()) > 0;
  if (!created) return OpenSslError();
  return identity;
}

}  // namespace

absl::StatusOr<Authority> CreateAuthority(absl::Time now) {
  MVX_ASSIGN_OR_RETURN(const Identity identity,
                       CreateIdentity("mvx certificate authority", now, now + kAuthorityLifetime,
                                      {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                       {NID_key_usage, "critical,keyCertSign,cRLSign"}},
                                      nullptr));
  return Authority{ToPem(identity.certificate), ToPem(identity.key)};
}

absl::StatusOr<Credentials> Issue(const Authority& authority, Role role, const std::string& name,
                                  absl::Time now) {
  const Identity issuer = {ParseCertificate(authority.certificate), ParsePrivateKey(authority.key)};
  if (issuer.certificate == nullptr || issuer.key == nullptr ||
      X509_check_private_key(issuer.certificate.get(), issuer.key.get()) != 1) {
    ERR_clear_error();
    return absl::FailedPreconditionError("the CA's certificate and key are damaged or not a pair");
  }
  const absl::Time expiry = std::min(now + kHostLifetime, ValidUntil(issuer.certificate));
  if (expiry <= now) return absl::FailedPreconditionError("the CA has expired");

  std::vector<Extension> extensions = {
      {NID_basic_constraints, "critical,CA:FALSE"},
      {NID_key_usage, "critical,digitalSignature"},
      {NID_ext_key_usage, role == Role::kLeader ? "clientAuth" : "serverAuth"}};
  if (role == Role::kFollower) {
    extensions.push_back({NID_subject_alt_name, (IsIpAddress(name) ? "IP:" : "DNS:") + name});
  }
  MVX_ASSIGN_OR_RETURN(const Identity identity,
                       CreateIdentity(name, now, expiry, std::move(extensions), &issuer));
  return Credentials{authority.certificate, ToPem(identity.certificate), ToPem(identity.key),
                     ValidUntil(identity.certificate)};
}

}  // namespace mvx
