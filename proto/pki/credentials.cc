#include "proto/pki/credentials.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/status.h"
#include "proto/pki/pem.h"

namespace mvx {
namespace {

constexpr size_t kMaxFileSize = size_t{1} << 20;

constexpr char kHowToCreate[] =
    "Run `mvxctl certs --dir DIR HOST...`, then pass --credentials DIR/leader to the leader and "
    "--credentials DIR/HOST to each follower.";

absl::Status Problem(const std::string& cause, const char* remedy = kHowToCreate) {
  return absl::FailedPreconditionError(absl::StrCat(cause, ".\n", remedy));
}

std::string Date(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", time, absl::UTCTimeZone());
}

bool HasRole(const Certificate& certificate, Role role) {
  if ((X509_get_extension_flags(certificate.get()) & EXFLAG_XKUSAGE) == 0) return false;
  const uint32_t usage =
      X509_get_extended_key_usage(certificate.get()) & (XKU_SSL_CLIENT | XKU_SSL_SERVER);
  return usage == (role == Role::kLeader ? XKU_SSL_CLIENT : XKU_SSL_SERVER);
}

absl::Status CheckDates(const Certificate& certificate, const std::string& path, absl::Time now) {
  if (now > ValidUntil(certificate)) {
    return Problem(absl::StrCat(path, " expired on ", Date(ValidUntil(certificate))),
                   "Renew it by running `mvxctl certs` again, and copy the new folder here.");
  }
  if (now < ValidFrom(certificate)) {
    return Problem(absl::StrCat(path, " is not valid before ", Date(ValidFrom(certificate))),
                   "Check the clocks of this host and of the one that ran `mvxctl certs`.");
  }
  return absl::OkStatus();
}

absl::Status ReadPem(const std::string& path, std::string& text) {
  absl::StatusOr<std::string> content = ReadFile(path, kMaxFileSize);
  if (!content.ok()) {
    const std::string cause = absl::StrCat("no usable credentials: ", content.status().message());
    if (!absl::IsPermissionDenied(content.status())) return Problem(cause);
    return Problem(cause, "Give this user the folder that `mvxctl certs` made for this host.");
  }
  text = *std::move(content);
  std::erase(text, '\r');
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> FindCredentials(const std::string& flag) {
  if (!flag.empty()) return flag;
  const char* variable = std::getenv("MVX_CREDENTIALS");
  if (variable != nullptr && *variable != '\0') return variable;

  std::vector<std::string> folders;
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home != '\0') folders.push_back(absl::StrCat(home, "/.config/mvx"));
  folders.emplace_back("/etc/mvx");
  for (const std::string& folder : folders) {
    if (access(absl::StrCat(folder, "/", kCertificateFile).c_str(), F_OK) == 0) return folder;
  }
  return Problem(absl::StrCat("found no credentials in ", absl::StrJoin(folders, " or ")));
}

absl::StatusOr<Credentials> LoadCredentials(const std::string& folder, Role role, absl::Time now) {
  const std::string authority_path = absl::StrCat(folder, "/", kAuthorityFile);
  const std::string certificate_path = absl::StrCat(folder, "/", kCertificateFile);
  const std::string key_path = absl::StrCat(folder, "/", kKeyFile);
  Credentials credentials;
  MVX_RETURN_IF_ERROR(ReadPem(authority_path, credentials.authority));
  MVX_RETURN_IF_ERROR(ReadPem(certificate_path, credentials.certificate));
  MVX_RETURN_IF_ERROR(ReadPem(key_path, credentials.key));

  // TLS checks the CA's dates: while a CA is being replaced, the file holds more than one.
  if (ParseCertificate(credentials.authority) == nullptr) {
    return Problem(absl::StrCat(authority_path, " holds no PEM certificate"));
  }
  const Certificate certificate = ParseCertificate(credentials.certificate);
  if (certificate == nullptr) {
    return Problem(absl::StrCat(certificate_path, " holds no PEM certificate"));
  }
  const PrivateKey key = ParsePrivateKey(credentials.key);
  if (key == nullptr) {
    return Problem(absl::StrCat(key_path, " holds no PEM private key without a passphrase"));
  }
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    ERR_clear_error();
    return Problem(absl::StrCat(key_path, " is not the key of ", certificate_path),
                   "Copy the whole folder that `mvxctl certs` made for this host.");
  }
  if (!HasRole(certificate, role)) {
    return Problem(absl::StrCat(certificate_path, " is not a ",
                                role == Role::kLeader ? "leader" : "follower", "'s certificate"));
  }
  MVX_RETURN_IF_ERROR(CheckDates(certificate, certificate_path, now));
  credentials.expiry = ValidUntil(certificate);
  return credentials;
}

bool HasRole(std::string_view certificate_pem, Role role) {
  const Certificate certificate = ParseCertificate(certificate_pem);
  return certificate != nullptr && HasRole(certificate, role);
}

}  // namespace mvx
