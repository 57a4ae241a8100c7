#ifndef MVX_LEADER_OUTPUTS_SINK_H_
#define MVX_LEADER_OUTPUTS_SINK_H_

#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "agents/abi/shared.h"
#include "base/unique_fd.h"
#include "leader/outputs/message.h"
#include "leader/outputs/sender.h"

namespace mvx {

// Where verified messages go. Each kind of file whose outputs can be held has its own, in kinds/.
class Sink {
 public:
  // What Write returns if the file is full, and if it wants to be tried again shortly.
  static constexpr ssize_t kFull = -EAGAIN;
  static constexpr ssize_t kNotYet = -EINPROGRESS;

  // Null if nothing is known of the sender. Finding that out takes system calls.
  using FindSender = absl::FunctionRef<const Sender*()>;
  // What the program's own call has shown about a datagram.
  enum class Trial : uint8_t { kNone, kSentAtOnce, kSentOrWouldWait };

  Sink(SinkKind kind, UniqueFd descriptor) : descriptor_(std::move(descriptor)), kind_(kind) {}
  virtual ~Sink() = default;

  SinkKind kind() const { return kind_; }
  // The monitor's, for the same file. It is polled after kFull.
  int fd() const { return descriptor_.get(); }

  // At the program's call.

  // Whether the monitor may send the message in the sender's place. It may add to it.
  virtual bool Prepare(Message& /*message*/, FindSender /*sender*/) { return true; }
  // About how many bytes the file would take now. If the sender `blocks`, too many cost less: it
  // would have waited for the rest, and not have been refused.
  virtual size_t Room(bool blocks) const = 0;
  // The size up to which the kernel is certain to take datagrams that are sent like this one.
  virtual size_t Vouch(const Message& /*datagram*/, Trial /*trial*/) { return 0; }
  // Whether what it has vouched for stops being true while it is idle, and whether that is so now.
  virtual bool lapses() const { return false; }
  virtual bool HasLapsed() const { return false; }

  // Once a message is verified.

  // Sends in a row may leave as one, as long as they stay within a unit of this size.
  virtual size_t unit() const { return size_t{256} << 10; }
  // Sends the `rest` of the message's bytes, and never blocks or raises a signal. Returns a count,
  // one of the values above, or another negative error.
  virtual ssize_t Write(const Message& message, std::string_view rest) = 0;
  // Whether the program's next call has to fail with an error that Write has met.
  virtual bool Reports(int error) const { return error != EPIPE; }
  // Whether the peer would be better off if this many bytes came a little later. It is not asked
  // while anything waits for them.
  virtual bool PutsOff(size_t /*size*/) { return false; }

  // At the end.

  // Whether the program's last `close` would wait for the peer.
  virtual bool Lingers() const { return false; }
  // That `close` is about to be made, after this sink has ended.
  virtual void LeaveCloseToProgram() {}
  // The program has let go of a file that is full, so the kernel should take `size` more bytes.
  virtual void Enlarge(size_t /*size*/, bool /*run_has_ended*/) {}
  // Tells the peer, as the file is closed, that the output is incomplete. That may lose what is
  // still on its way.
  virtual void Abandon() {}
  virtual bool HasBytesOnTheirWay() const { return false; }

 protected:
  // Turns the result of a system call into that of Write.
  static ssize_t OrError(ssize_t result) { return result < 0 ? -errno : result; }

  UniqueFd descriptor_;

 private:
  const SinkKind kind_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_SINK_H_
