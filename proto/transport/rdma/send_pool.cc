#include "proto/transport/rdma/send_pool.h"

#include <utility>

#include "base/files.h"
#include "base/status.h"
#include "proto/transport/rdma/frame.h"

namespace mvx::rdma {

SendPool::SendPool(ProtectionDomain domain, const Key& key)
    : domain_(std::move(domain)), key_(key), cipher_(key) {}

absl::StatusOr<std::shared_ptr<SendPool>> SendPool::Join(ibv_context* device) {
  static std::mutex pools_mutex;
  static auto& pools = *new absl::flat_hash_map<ibv_context*, std::weak_ptr<SendPool>>;
  const std::lock_guard pools_lock(pools_mutex);
  std::shared_ptr<SendPool> pool = pools[device].lock();
  if (pool == nullptr) {
    ProtectionDomain domain(Verbs().alloc_pd(device));
    if (domain == nullptr) return ErrnoError("cannot allocate an RDMA protection domain");
    MVX_ASSIGN_OR_RETURN(const Key key, RandomKey());
    pool.reset(new SendPool(std::move(domain), key));
    pools[device] = pool;
  }
  MVX_RETURN_IF_ERROR(pool->AddConnection());
  return std::shared_ptr<SendPool>(pool.get(), [pool](SendPool*) {
    const std::lock_guard lock(pool->mutex_);
    --pool->connections_;
  });
}

absl::Status SendPool::AddConnection() {
  const std::lock_guard lock(mutex_);
  if (memory_.size() == connections_) {
    MVX_ASSIGN_OR_RETURN(RegisteredMemory memory,
                         RegisteredMemory::Create(domain(), kSendDepth * kMaxPieceSize,
                                                  RegisteredMemory::Access::kLocal));
    for (size_t i = 0; i < kSendDepth; ++i) {
      Slot& slot = idle_.emplace_front();
      slot.memory = memory.data() + i * kMaxPieceSize;
      slot.local_key = memory.local_key();
      slot.self = idle_.begin();
    }
    memory_.push_back(std::move(memory));
  }
  ++connections_;
  return absl::OkStatus();
}

SendPool::PinnedPiece SendPool::Stage(const Channel::Message& message, size_t offset,
                                      bool encrypt) {
  const Origin origin = {message.get(), offset, encrypt};
  const std::lock_guard lock(mutex_);
  const auto found = staged_.find(origin);
  Slot* slot = found == staged_.end() ? nullptr : found->second;
  if (slot == nullptr || slot->message.expired()) {
    if (slot != nullptr) slot->origin = {};
    slot = &idle_.front();
    staged_.erase(std::exchange(slot->origin, {}));
    if (!Fill(*slot, std::string_view(*message).substr(offset, kMaxPieceSize), encrypt)) return {};
    slot->origin = origin;
    slot->message = message;
    staged_[origin] = slot;
  }
  if (slot->pins++ == 0) pinned_.splice(pinned_.end(), idle_, slot->self);
  return {slot, Unpin{this}};
}

bool SendPool::Fill(Slot& slot, std::string_view bytes, bool encrypt) {
  ++pieces_filled_;
  slot.bytes = {slot.memory, bytes.size()};
  slot.nonce = encrypt ? pieces_filled_ : 0;
  slot.tag = {};
  if (encrypt) return cipher_.Seal(slot.nonce, {}, bytes, slot.memory, slot.tag);
  bytes.copy(slot.memory, bytes.size());
  return true;
}

uint64_t SendPool::pieces_filled() {
  const std::lock_guard lock(mutex_);
  return pieces_filled_;
}

void SendPool::Unpin::operator()(const Piece* piece) const {
  const std::lock_guard lock(pool->mutex_);
  Slot& slot = *static_cast<const Slot*>(piece)->self;
  if (--slot.pins == 0) pool->idle_.splice(pool->idle_.end(), pool->pinned_, slot.self);
}

}  // namespace mvx::rdma
