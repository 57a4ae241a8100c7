#include "proto/transport/rdma/cipher.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <cstring>

namespace mvx::rdma {
namespace {

// GCM's margin shrinks with the data under one key, and a run can last for years. So each span of
// this many nonces has a key of its own.
constexpr uint64_t kNoncesPerEpoch = uint64_t{1} << 24;

const unsigned char* Unsigned(const void* bytes) {
  return static_cast<const unsigned char*>(bytes);
}

}  // namespace

absl::StatusOr<Key> RandomKey() {
  Key key;
  if (RAND_bytes(key.data(), key.size()) != 1) return absl::InternalError("no random numbers");
  return key;
}

Cipher::Cipher(const Key& key) : key_(key), state_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {}

bool Cipher::Seal(uint64_t nonce, std::string_view context, std::string_view text, char* out,
                  Tag& tag) {
  int size = 0;
  return Apply(/*encrypt=*/true, nonce, context, text, out) &&
         EVP_CipherFinal_ex(state_.get(), tag.data(), &size) == 1 &&
         EVP_CIPHER_CTX_ctrl(state_.get(), EVP_CTRL_GCM_GET_TAG, sizeof(tag), tag.data()) == 1;
}

bool Cipher::Open(uint64_t nonce, std::string_view context, std::span<char> text, Tag tag) {
  int size = 0;
  return Apply(/*encrypt=*/false, nonce, context, {text.data(), text.size()}, text.data()) &&
         EVP_CIPHER_CTX_ctrl(state_.get(), EVP_CTRL_GCM_SET_TAG, sizeof(tag), tag.data()) == 1 &&
         EVP_CipherFinal_ex(state_.get(), tag.data(), &size) == 1;
}

bool Cipher::Apply(bool encrypt, uint64_t nonce, std::string_view context, std::string_view in,
                   char* out) {
  if (const uint64_t epoch = nonce / kNoncesPerEpoch; epoch != epoch_ && !Rekey(epoch)) {
    return false;
  }
  unsigned char iv[12] = {};
  std::memcpy(iv, &nonce, sizeof(nonce));
  const auto update = [this](char* to, std::string_view from) {
    int size = 0;
    return from.empty() || EVP_CipherUpdate(state_.get(), reinterpret_cast<unsigned char*>(to),
                                            &size, Unsigned(from.data()), from.size()) == 1;
  };
  return EVP_CipherInit_ex(state_.get(), nullptr, nullptr, nullptr, iv, encrypt ? 1 : 0) == 1 &&
         update(nullptr, context) && update(out, in);
}

bool Cipher::Rekey(uint64_t epoch) {
  epoch_.reset();
  Key derived;
  if (state_ == nullptr ||
      HMAC(EVP_sha256(), key_.data(), key_.size(), Unsigned(&epoch), sizeof(epoch), derived.data(),
           nullptr) == nullptr ||
      EVP_CipherInit_ex(state_.get(), EVP_aes_256_gcm(), nullptr, derived.data(), nullptr, 1) !=
          1) {
    return false;
  }
  epoch_ = epoch;
  return true;
}

}  // namespace mvx::rdma
