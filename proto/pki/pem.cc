#include "proto/pki/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <ctime>

namespace mvx {
namespace {

using Bio = std::unique_ptr<BIO, OpenSslDeleter>;

Bio Reader(std::string_view text) {
  return Bio(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
}

std::string Contents(const Bio& bio) {
  char* data = nullptr;
  const auto size = BIO_get_mem_data(bio.get(), &data);
  return {data, static_cast<size_t>(size)};
}

// OpenSSL's default would prompt on the terminal, which belongs to the program.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

absl::Time ToTime(const ASN1_TIME* time) {
  tm fields = {};
  if (ASN1_TIME_to_tm(time, &fields) != 1) return absl::InfinitePast();
  return absl::FromTM(fields, absl::UTCTimeZone());
}

}  // namespace

Certificate ParseCertificate(std::string_view pem) {
  Certificate certificate(PEM_read_bio_X509(Reader(pem).get(), nullptr, NoPassphrase, nullptr));
  // TLS on this thread would take a leftover error for its own.
  ERR_clear_error();
  return certificate;
}

PrivateKey ParsePrivateKey(std::string_view pem) {
  PrivateKey key(PEM_read_bio_PrivateKey(Reader(pem).get(), nullptr, NoPassphrase, nullptr));
  ERR_clear_error();
  return key;
}

std::string ToPem(const Certificate& certificate) {
  const Bio bio(BIO_new(BIO_s_mem()));
  PEM_write_bio_X509(bio.get(), certificate.get());
  return Contents(bio);
}

std::string ToPem(const PrivateKey& key) {
  const Bio bio(BIO_new(BIO_s_mem()));
  PEM_write_bio_PrivateKey(bio.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  return Contents(bio);
}

absl::Time ValidFrom(const Certificate& certificate) {
  return ToTime(X509_get0_notBefore(certificate.get()));
}

absl::Time ValidUntil(const Certificate& certificate) {
  return ToTime(X509_get0_notAfter(certificate.get()));
}

}  // namespace mvx
