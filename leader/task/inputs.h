#ifndef MVX_LEADER_TASK_INPUTS_H_
#define MVX_LEADER_TASK_INPUTS_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "base/unique_fd.h"
#include "proto/report.pb.h"
#include "proto/thread_id.h"

namespace mvx {

// How far the followers are.
struct BatchMarks {
  // The batch that takes what is published now, and the last one that no follower can object to.
  uint64_t open = 0;
  uint64_t settled = 0;
};

// What one thread has received from outside, for as long as a follower may still disagree with what
// it did next. It reads the thread's records, in which kFromPeer marks the results that matter.
class InputTrail {
 public:
  // Returns a duplicate of the thread's descriptor if that still has the mark.
  using Borrow = absl::FunctionRef<UniqueFd(int fd, uint16_t mark)>;

  explicit InputTrail(const std::function<BatchMarks()>& marks) : marks_(marks) {}

  // The thread has the descriptors and marks of `parent`'s.
  void ShareSockets(const InputTrail& parent) { sockets_ = parent.sockets_; }
  // The marks of its descriptors begin anew.
  void OnNewProgram();
  // `socket` is a duplicate of its descriptor.
  void LearnEnds(int fd, uint16_t mark, int socket, bool datagrams);

  // Each item of the thread's stream goes to one of these. An event's record may be empty.
  void OnRecord(std::string_view record) { Take(record, record.size()); }
  void PassOver(std::string_view record) { position_ += record.size(); }
  void OnEvent(std::string_view record) { Take(record, 1); }

  bool empty() const { return inputs_.empty(); }
  // Where the last input before `position` came from. See wire::Mismatch.
  std::optional<wire::Suspect> Before(uint64_t position, Borrow borrow);
  // The same for the socket that `fd` then was, unless that is the one above. `mark` is its present
  // one.
  std::optional<wire::Suspect> EarlierOn(int fd, uint16_t mark, uint64_t position, Borrow borrow);

 private:
  struct Ends {
    void Ask(int socket);

    int fd = -1;
    uint16_t mark = 0;
    // Until the kernel has been asked, these are what `accept` has shown.
    bool asked = false;
    std::string peer = {};
    std::string local = {};
    // The trail that has last read from it, and where in that trail it was closed.
    const InputTrail* reader = nullptr;
    uint64_t closed_at = UINT64_MAX;
  };
  struct Input {
    uint64_t position = 0;
    uint64_t batch = 0;
    std::shared_ptr<Ends> ends;
    // A datagram's sockaddr.
    std::string sender;
    std::string bytes;
    // It is the next part of a stream, and the thread has sent nothing in between.
    bool continues = false;
  };
  // A descriptor has two places, as one thread's records may still name its previous socket.
  using Sockets = absl::flat_hash_map<std::pair<int, bool>, std::shared_ptr<Ends>>;

  const std::shared_ptr<Ends>& EndsOf(int fd, uint16_t mark);
  using Backwards = std::deque<Input>::reverse_iterator;
  Backwards LastBefore(uint64_t position);
  wire::Suspect Describe(Backwards last, Borrow borrow);
  // Those that the descriptor has in its two places.
  absl::InlinedVector<Ends*, 2> KnownEndsOf(int fd) const;
  void Take(std::string_view record, uint64_t length);
  void TakeResult(std::string_view record, uint16_t mark);

  const std::function<BatchMarks()>& marks_;
  std::shared_ptr<Sockets> sockets_ = std::make_shared<Sockets>();
  uint64_t position_ = 0;
  // Of the last call that receives or accepts.
  std::string entry_;
  bool has_sent_ = false;
  std::deque<Input> inputs_;
};

// The trails of a run's threads. One outlasts its thread until all that this did is verified.
class InputTrails {
 public:
  explicit InputTrails(std::function<BatchMarks()> marks) : marks_(std::move(marks)) {}

  InputTrail& Begin(ThreadId thread) { return trails_.try_emplace(thread, marks_).first->second; }
  void End(ThreadId thread);
  // Null if it is gone.
  InputTrail* Find(ThreadId thread) {
    return trails_.contains(thread) ? &trails_.at(thread) : nullptr;
  }

 private:
  const std::function<BatchMarks()> marks_;
  std::map<ThreadId, InputTrail> trails_;
  // Each with the batch that holds its end.
  std::deque<std::pair<ThreadId, uint64_t>> ended_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_INPUTS_H_
