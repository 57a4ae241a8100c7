#ifndef MVX_LEADER_OUTPUTS_QUEUE_H_
#define MVX_LEADER_OUTPUTS_QUEUE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "leader/outputs/hints.h"
#include "leader/outputs/message.h"
#include "leader/outputs/sink.h"

namespace mvx {

class QueueReference;

// All that is held for one file, in order.
//
// It takes about as much as the file itself would at that moment. So a peer that does not read
// holds up its sender, as it does natively, and verified bytes seldom have to stay in the monitor.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  // The most that it holds.
  static constexpr size_t kLimit = size_t{512} << 10;

  enum class State : uint8_t {
    kFlowing,  // All that is verified has left.
    kFull,     // The rest waits until the sink's descriptor is writable.
    kPutOff,   // The rest has to be tried again shortly.
  };

  // What all queues of a run share.
  class Owner {
   public:
    // The most that any queue may hold at present.
    virtual size_t limit() const = 0;
    virtual void OnHeld(int64_t change) = 0;
    // Called after each attempt that finds the sink full too, since a watch lasts for one report.
    virtual void OnState(Queue& queue, State before) = 0;
    // A sink has refused bytes of which the program was told that they are written.
    virtual void OnRefused(const Queue& queue, size_t size, int error) = 0;

   protected:
    ~Owner() = default;
  };

  Queue(Owner& owner, std::unique_ptr<Sink> sink) : owner_(owner), sink_(std::move(sink)) {}

  Sink& sink() const { return *sink_; }
  State state() const { return state_; }
  bool empty() const { return items_.empty(); }
  size_t references() const { return references_.size(); }
  // What its messages are charged, which for a stream is their size.
  size_t held() const { return held_; }
  // How much more it takes from a sender that would, or would not, wait for room.
  size_t Room(bool blocks) const;

  // Returns the message's number, which Verify takes, or 0 if the message only has to keep its
  // place. It is the last number again if `may_merge` and the bytes have joined the last message.
  uint64_t Add(Message message, bool may_merge);
  // Lets the messages up to this one leave.
  void Verify(uint64_t number) { verified_ = number; }
  // Offers those to the sink. `is_awaited` says that the program waits for that.
  void Send(bool is_awaited = false);
  // Forgets the others.
  void DropUnverified();
  // Forgets all, and returns how much that was.
  size_t DropAll();

  // Whether a held send could be expected to succeed: the file is not shut down, no datagram is
  // half made, and no send has failed since the last one that the program made itself.
  bool open() const { return !shut_down_ && !in_doubt_; }
  void OnShutDown();
  void OnOwnSend(bool leaves_doubt) { in_doubt_ = leaves_doubt; }
  // The error that the monitor's send met in the program's place, once; else 0.
  int TakeError() { return std::exchange(error_, 0); }
  bool has_error() const { return error_ != 0; }

  // Takes the queue from whichever agent may add to it.
  void Revoke();
  // The same, and what the sink has vouched for no longer holds.
  void Reconsider();
  uint32_t epoch() const { return epoch_; }
  // Brings that agent's credit into line with the room.
  void RenewCredit();
  // That agent has used this much of it.
  void OnCreditUsed(size_t charge) { credit_ -= std::min(charge, credit_); }
  // The program has no descriptor left that adds to the queue.
  void OnLetGo(bool run_has_ended);

 private:
  friend class QueueReference;

  struct Item {
    Message message;
    uint64_t number = 0;
  };

  static uint32_t NewEpoch();
  size_t ChargeFor(const Message& message, size_t size) const;
  bool TryMerge(const Message& message);
  // Offers the first message once. Returns a state if the sink takes no more for now.
  std::optional<State> SendFirst(bool is_awaited);
  void OnFailure(int error);
  void Release(size_t charge);

  Owner& owner_;
  const std::unique_ptr<Sink> sink_;
  std::deque<Item> items_;
  // How many bytes of the first have left.
  size_t sent_ = 0;
  size_t held_ = 0;
  // How many bytes have gone into the sink's present unit.
  size_t unit_used_ = 0;
  uint64_t last_number_ = 0;
  uint64_t verified_ = 0;
  State state_ = State::kFlowing;
  bool shut_down_ = false;
  bool in_doubt_ = false;
  bool is_enlarged_ = false;
  int error_ = 0;
  uint32_t epoch_ = NewEpoch();

  std::vector<QueueReference*> references_;
  QueueReference* granted_ = nullptr;
  bool sender_blocks_ = false;
  // The credit that is not known to be used, and what that was at the last look at the sink.
  size_t credit_ = 0;
  size_t full_credit_ = 0;
};

// One descriptor of the program that leads to a queue. While there is one, the monitor keeps its
// own descriptor for the file, and has to learn of a `close`.
class QueueReference {
 public:
  QueueReference(std::shared_ptr<Queue> queue, Hints& hints, int fd);
  ~QueueReference();

  const std::shared_ptr<Queue>& queue() const { return queue_; }
  QueueHint& hint() { return hint_; }
  // Lets the agent of the thread in `slot` add `room` to the queue, and no other, so that the order
  // of sends is the order of one ring. All rings must have been drained.
  void Grant(uint32_t slot, size_t room, bool blocks);
  // The same for a thread that may never use it, while threads take turns.
  void GrantAhead(uint32_t slot, size_t room, bool blocks) {
    Grant(slot, room, blocks);
    last_slot_.reset();
  }
  // Whether no agent but that one can be in the middle of adding to the queue.
  bool IsOnlyFor(uint32_t slot) const { return !was_shared_ && last_slot_.value_or(slot) == slot; }

 private:
  std::shared_ptr<Queue> queue_;
  QueueHint hint_;
  std::optional<uint32_t> last_slot_;
  bool was_shared_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_QUEUE_H_
