#include "base/sha256.h"

// The EVP interface first loads OpenSSL's configuration and providers, which every run would pay
// for at start-up, and it allocates for each digest. The older one is the same code without that.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "base/files.h"

namespace mvx {
namespace {

std::string Finish(SHA256_CTX& context) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.data()), &context);
  return digest;
}

}  // namespace

std::string Sha256(std::string_view bytes) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  return Finish(context);
}

absl::StatusOr<std::string> Sha256OfFile(int fd) {
  SHA256_CTX context;
  SHA256_Init(&context);
  std::vector<char> chunk(size_t{64} << 10);
  for (off_t offset = 0;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(fd, chunk.data(), chunk.size(), offset));
    if (count < 0) return ErrnoError("cannot read");
    if (count == 0) return Finish(context);
    SHA256_Update(&context, chunk.data(), count);
    offset += count;
  }
}

}  // namespace mvx
