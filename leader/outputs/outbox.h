// Held outputs. A send on a TCP socket returns at once, as if the socket's buffer were larger. The
// monitor keeps the bytes that the followers compare, and sends them through its own duplicate of
// the socket once every stream is verified up to that moment.

#ifndef MVX_LEADER_OUTPUTS_OUTBOX_H_
#define MVX_LEADER_OUTPUTS_OUTBOX_H_

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agents/abi/shared.h"
#include "base/unique_fd.h"
#include "monitor/bell.h"
#include "monitor/status/histogram.h"

namespace mvx {

class Outbox {
 public:
  // The most that is held for one connection, and for all together.
  static constexpr size_t kConnectionLimit = size_t{512} << 10;
  static constexpr size_t kTotalLimit = size_t{32} << 20;

  class Connection;

  // One descriptor of the program that leads to a connection. While there is one, the monitor keeps
  // its duplicate, and has to learn of a `close`.
  class Reference {
   public:
    Reference(std::shared_ptr<Connection> connection, DescriptorHint& hint);
    ~Reference();
    Reference(const Reference&) = delete;
    Reference& operator=(const Reference&) = delete;

    const std::shared_ptr<Connection>& connection() const { return connection_; }
    // Lets the agent of the thread in `slot` add to the queue, and no other, so that the order of
    // sends is the order of one ring. All rings must have been drained.
    void Grant(uint32_t slot);
    // The number and its hint may be another descriptor's by now.
    void OnClosedByAgent() {
      closed_by_agent_ = true;
      hint_.flags &= ~DescriptorHint::kClosable;
    }
    bool closed_by_agent() const { return closed_by_agent_; }

   private:
    friend class Outbox;

    std::shared_ptr<Connection> connection_;
    DescriptorHint& hint_;
    bool closed_by_agent_ = false;
  };

  class Connection {
   public:
    Connection(Outbox& outbox, ino_t inode, UniqueFd socket);
    ~Connection();

    bool empty() const { return held_ == 0 && !shutdown_due_; }
    size_t held() const { return held_; }
    // The socket took less than it was offered, and has not become writable since.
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
    UniqueFd socket_;
    std::vector<Reference*> references_;
    Reference* granted_ = nullptr;
    // Verified bytes, of which the first `sent_` are gone.
    std::string ready_;
    size_t sent_ = 0;
    size_t held_ = 0;
    bool shutdown_due_ = false;
    bool shutdown_verified_ = false;
    bool blocked_ = false;
    bool open_ = true;
    bool failed_ = false;
    int error_ = 0;
    Clock::time_point last_progress_;
  };

  explicit Outbox(Bell& bell, Histogram* hold_times = nullptr)
      : bell_(bell), hold_times_(hold_times), writable_(bell) {}
  ~Outbox();

  // Null if nothing is, or can be, held for that socket.
  std::shared_ptr<Connection> Find(ino_t inode) const;
  // Null unless `socket` is a connected TCP socket. A new connection takes it over.
  std::shared_ptr<Connection> Open(ino_t inode, UniqueFd& socket);

  bool HasRoom(const Connection& connection, size_t size) const {
    return connection.held_ + size <= kConnectionLimit && total_ + size <= kTotalLimit;
  }
  void Hold(const std::shared_ptr<Connection>& connection, std::string_view bytes);
  void HoldShutdown(const std::shared_ptr<Connection>& connection);

  // The number of sends that wait to be given the batch that covers them.
  size_t unassigned() const { return unassigned_; }
  // Keeps later bytes from being added to those sends.
  void Seal() { sealed_ = true; }
  // The first `count` of those may leave once `batch` is verified.
  void Assign(size_t count, uint64_t batch);

  // Sends what `verified` covers, as far as the sockets take it.
  void Pump(uint64_t verified);
  // Tries a blocked connection again.
  void Retry(const std::shared_ptr<Connection>& connection) { Send(connection); }
  // Gives up on closed connections whose peers have taken nothing for `patience`.
  void DropStalled(Clock::duration patience);
  // Forgets all that is not verified.
  void DropUnverified();
  bool empty() const { return waiting_.empty() && blocked_.empty(); }

 private:
  struct Waiting {
    std::shared_ptr<Connection> connection;
    std::string bytes;  // None for a shutdown.
    uint64_t batch = 0;
    Clock::time_point since = {};  // Only with `hold_times_`.
  };

  void Send(const std::shared_ptr<Connection>& connection);
  void Release(Connection& connection, size_t size);
  void Abort(const std::shared_ptr<Connection>& connection, int error);
  void SetBlocked(const std::shared_ptr<Connection>& connection, bool blocked);
  bool StartWatcher();

  Bell& bell_;
  Histogram* const hold_times_;
  absl::flat_hash_map<ino_t, std::weak_ptr<Connection>> connections_;
  // A thread waits for blocked sockets, since the monitor's own sleeps on its bell.
  Mailbox<ino_t> writable_;
  UniqueFd epoll_;
  UniqueFd stop_;
  std::thread watcher_;
  size_t total_ = 0;
  size_t unassigned_ = 0;
  bool sealed_ = false;
  std::deque<Waiting> waiting_;
  std::set<std::shared_ptr<Connection>> blocked_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_OUTBOX_H_
