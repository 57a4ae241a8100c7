#ifndef MVX_PROTO_TRANSPORT_RDMA_CIPHER_H_
#define MVX_PROTO_TRANSPORT_RDMA_CIPHER_H_

#include <openssl/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace mvx::rdma {

using Key = std::array<unsigned char, 32>;
using Tag = std::array<unsigned char, 16>;

absl::StatusOr<Key> RandomKey();

// AES-256-GCM, with a counter for a nonce. One thread at a time may use it.
class Cipher {
 public:
  explicit Cipher(const Key& key);

  // Encrypts `text` into `out`, and authenticates it together with `context`. No two calls under
  // one key may have the same nonce.
  [[nodiscard]] bool Seal(uint64_t nonce, std::string_view context, std::string_view text,
                          char* out, Tag& tag);

  // Decrypts in place. After a failure `text` is garbage.
  [[nodiscard]] bool Open(uint64_t nonce, std::string_view context, std::span<char> text, Tag tag);

 private:
  bool Apply(bool encrypt, uint64_t nonce, std::string_view context, std::string_view in,
             char* out);
  bool Rekey(uint64_t epoch);

  Key key_;
  std::optional<uint64_t> epoch_;
  std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> state_;
};

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_CIPHER_H_
