// Held outputs. A send returns at once, as if the file's buffer were larger. The monitor keeps the
// bytes that the followers compare, and writes them through its own duplicate of the descriptor
// once every stream is verified up to that moment.

#ifndef MVX_LEADER_OUTPUTS_OUTBOX_H_
#define MVX_LEADER_OUTPUTS_OUTBOX_H_

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/unique_fd.h"
#include "leader/outputs/hints.h"
#include "monitor/bell.h"
#include "monitor/status/histogram.h"

namespace mvx {

// Where verified bytes go. Each kind of file whose outputs can be held has its own.
class Sink {
 public:
  explicit Sink(UniqueFd duplicate) : duplicate_(std::move(duplicate)) {}
  virtual ~Sink() = default;

  // What to poll once Write has failed with EAGAIN.
  int fd() const { return duplicate_.get(); }
  // As write(2), but it never blocks or raises a signal.
  virtual ssize_t Write(std::string_view bytes) = 0;
  // Tells the peer that it has got all, or that it never will.
  virtual void Finish() = 0;
  virtual void Abandon() = 0;

 private:
  UniqueFd duplicate_;
};

class Outbox {
 public:
  // The most that is held for one queue, and for all together.
  static constexpr size_t kQueueLimit = size_t{512} << 10;
  static constexpr size_t kTotalLimit = size_t{32} << 20;

  class Queue;

  // One descriptor of the program that leads to a queue. While there is one, the monitor keeps
  // its duplicate, and has to learn of a `close`.
  class Reference {
   public:
    Reference(std::shared_ptr<Queue> queue, Hints& hints, int fd);
    ~Reference();

    const std::shared_ptr<Queue>& queue() const { return queue_; }
    QueueHint& hint() { return hint_; }
    // Lets the agent of the thread in `slot` add to the queue, and no other, so that the order of
    // sends is the order of one ring. All rings must have been drained.
    void Grant(uint32_t slot);

   private:
    std::shared_ptr<Queue> queue_;
    QueueHint hint_;
  };

  // All that is held for one file.
  class Queue {
   public:
    Queue(Outbox& outbox, ino_t inode, std::unique_ptr<Sink> sink)
        : outbox_(outbox), inode_(inode), sink_(std::move(sink)) {}
    ~Queue() { outbox_.queues_.erase(inode_); }

    bool empty() const { return held_ == 0 && !end_due_; }
    size_t held() const { return held_; }
    size_t room() const { return kQueueLimit - std::min(held_, kQueueLimit); }
    // The sink took less than it was offered, and has not become writable since.
    bool blocked() const { return blocked_; }
    // Whether it takes more: it has not failed or been shut down.
    bool open() const { return open_; }
    // The error that the monitor's send met in the program's place, once; else 0.
    int TakeError() { return std::exchange(error_, 0); }
    bool has_error() const { return error_ != 0; }
    // Takes the queue from whichever agent may add to it.
    void Revoke();
    // Takes no more.
    void Close() {
      Revoke();
      open_ = false;
    }

   private:
    friend class Outbox;

    Outbox& outbox_;
    const ino_t inode_;
    const std::unique_ptr<Sink> sink_;
    std::vector<Reference*> references_;
    Reference* granted_ = nullptr;
    // Verified bytes, of which the first `sent_` are gone.
    std::string ready_;
    size_t sent_ = 0;
    size_t held_ = 0;
    bool end_due_ = false;
    bool end_verified_ = false;
    bool blocked_ = false;
    bool open_ = true;
    bool failed_ = false;
    int error_ = 0;
    Clock::time_point last_progress_;
  };

  explicit Outbox(Bell& bell, Histogram* hold_times = nullptr)
      : bell_(bell), hold_times_(hold_times), writable_(bell) {}
  ~Outbox();

  // Null if that file has no queue.
  std::shared_ptr<Queue> Find(ino_t inode) const;
  // A queue for a file that has none. Null, without a call of `make_sink`, if that is impossible.
  std::shared_ptr<Queue> Open(ino_t inode, absl::FunctionRef<std::unique_ptr<Sink>()> make_sink);

  // How many more bytes may be held for `queue`.
  size_t RoomIn(const Queue& queue) const {
    return std::min(queue.room(), kTotalLimit - std::min(total_, kTotalLimit));
  }
  void Hold(const std::shared_ptr<Queue>& queue, std::string_view bytes);
  // Holds the end of the stream.
  void HoldEnd(const std::shared_ptr<Queue>& queue);

  // The number of sends that wait to be given the batch that covers them.
  size_t unassigned() const { return unassigned_; }
  // Keeps later bytes from being added to those sends.
  void Seal() { sealed_ = true; }
  // The first `count` of those may leave once `batch` is verified.
  void Assign(size_t count, uint64_t batch);

  // Sends what `verified` covers, as far as the sinks take it.
  void Pump(uint64_t verified);
  // Offers the verified bytes of one queue to its sink, even if that was blocked.
  void Send(const std::shared_ptr<Queue>& queue);
  // Gives up on closed queues whose peers have taken nothing for `patience`.
  void DropStalled(Clock::duration patience);
  // Forgets all that is not verified.
  void DropUnverified();
  bool empty() const { return waiting_.empty() && blocked_.empty(); }

 private:
  struct Waiting {
    std::shared_ptr<Queue> queue;
    std::string bytes;  // None for the end of the stream.
    uint64_t batch = 0;
    Clock::time_point since = {};  // Only with `hold_times_`.
  };

  void Release(Queue& queue, size_t size);
  void Abort(const std::shared_ptr<Queue>& queue, int error);
  void SetBlocked(const std::shared_ptr<Queue>& queue, bool blocked);
  bool StartWatcher();

  Bell& bell_;
  Histogram* const hold_times_;
  absl::flat_hash_map<ino_t, std::weak_ptr<Queue>> queues_;
  // A thread waits for blocked sinks, since the monitor's own sleeps on its bell.
  Mailbox<ino_t> writable_;
  UniqueFd epoll_;
  UniqueFd stop_;
  std::thread watcher_;
  size_t total_ = 0;
  size_t unassigned_ = 0;
  bool sealed_ = false;
  std::deque<Waiting> waiting_;
  std::set<std::shared_ptr<Queue>> blocked_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_OUTBOX_H_
