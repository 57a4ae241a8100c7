#ifndef MVX_PROTO_TRANSPORT_RDMA_SEND_POOL_H_
#define MVX_PROTO_TRANSPORT_RDMA_SEND_POOL_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "proto/transport/channel.h"
#include "proto/transport/rdma/cipher.h"
#include "proto/transport/rdma/verbs.h"

namespace mvx::rdma {

// The most writes that a connection has in flight, and so the most pieces that it holds.
inline constexpr size_t kSendDepth = 32;

// The registered memory from which all connections on one device send. A message is put there
// once, however many of them send it. Safe from any thread.
//
// Each connection adds as many slots as it can hold, so a dead one cannot starve the others.
class SendPool {
  // The message, the offset in it, and whether the piece is encrypted.
  using Origin = std::tuple<const std::string*, size_t, bool>;

 public:
  struct Piece {
    std::string_view bytes;
    uint32_t local_key = 0;
    uint64_t nonce = 0;
    Tag tag = {};
  };

  // Keeps a piece's bytes in place.
  struct Unpin {
    SendPool* pool;
    void operator()(const Piece* piece) const;
  };
  using PinnedPiece = std::unique_ptr<const Piece, Unpin>;

  // Makes room for one more connection, which lasts as long as the result.
  static absl::StatusOr<std::shared_ptr<SendPool>> Join(ibv_context* device);

  ibv_pd* domain() const { return domain_.get(); }
  const Key& key() const { return key_; }

  // The piece of `message` that begins at `offset`, or null if encryption fails.
  PinnedPiece Stage(const Channel::Message& message, size_t offset, bool encrypt);

  // How many pieces have been copied or encrypted into the pool.
  uint64_t pieces_filled();

 private:
  struct Slot : Piece {
    char* memory = nullptr;
    Origin origin;
    // Once this has expired, another message may have the same address.
    std::weak_ptr<const std::string> message;
    size_t pins = 0;
    std::list<Slot>::iterator self;
  };

  SendPool(ProtectionDomain domain, const Key& key);

  absl::Status AddConnection();
  bool Fill(Slot& slot, std::string_view bytes, bool encrypt);

  const ProtectionDomain domain_;
  const Key key_;

  std::mutex mutex_;  // Guards the rest.
  Cipher cipher_;
  uint64_t pieces_filled_ = 0;
  size_t connections_ = 0;
  std::vector<RegisteredMemory> memory_;
  std::list<Slot> idle_;  // The least recently used first.
  std::list<Slot> pinned_;
  absl::flat_hash_map<Origin, Slot*> staged_;
};

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_SEND_POOL_H_
