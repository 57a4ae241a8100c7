// What one of the program's descriptors leads to. Each kind of file is a class behind `File`, and a
// kind whose outputs can be held gives the Outbox a Sink. kinds/identify.cc has the list.

#ifndef MVX_LEADER_OUTPUTS_FILE_H_
#define MVX_LEADER_OUTPUTS_FILE_H_

#include <sys/socket.h>
#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "base/unique_fd.h"
#include "kernel/fd_injector.h"
#include "kernel/marshal/remote.h"
#include "leader/outputs/boundary.h"
#include "leader/outputs/exempt_files.h"
#include "leader/outputs/file_facts.h"
#include "leader/outputs/outbox.h"

namespace mvx {

// What this folder needs of a thread that is stopped at a call.
class CallingThread {
 public:
  virtual ~CallingThread() = default;

  virtual pid_t pid() const = 0;
  // For the thread's id and its memory only.
  virtual Tracee& tracee() = 0;
  virtual Slot& slot() = 0;
  virtual uint32_t slot_index() const = 0;
  // Whether it takes turns with other threads, and whether others run during its calls.
  virtual bool has_company() const = 0;
  virtual bool others_run() const = 0;

  // Makes a call that does not block.
  virtual int64_t Run(const Call& call) = 0;
  // Waits until `fd` takes more. Takes and returns what poll does, interruptions included.
  virtual int64_t AwaitWritable(int fd, int64_t milliseconds) = 0;
  // Waits until all calls so far are verified, and their outputs were offered to their sinks.
  virtual void AwaitFollowers() = 0;

  // A duplicate of one of its descriptors, or an invalid one.
  UniqueFd Borrow(int fd) {
    return BorrowDescriptor(pid(), tracee().tid(), fd).value_or(UniqueFd());
  }
};

// One call that the leader alone makes.
struct FileCall {
  int fd_in(int arg) const { return static_cast<int>(call.args[arg]); }

  CallingThread& thread;
  RemoteCall& remote;
  const Syscall& row = *remote.row();
  const Call& call = remote.call();
  // The descriptor that it acts on, if it has one.
  const int fd = fd_in(row.fd_arg);
};

// It lasts for one call, since the kernel alone knows what a number means by the next. The base
// class stands for a descriptor that is not open, or that nobody had to look at.
class File {
 public:
  explicit File(FileFacts facts = {}) : facts_(facts) {}
  virtual ~File() = default;

  const FileFacts& facts() const { return facts_; }
  // Writes to it need no queue, as they do not wait.
  void Exempt() {
    facts_.exempt = true;
    facts_.may_be_queued = false;
  }
  // The monitor's duplicate if it is a socket, or else -1.
  virtual int socket() const { return -1; }
  // Whether the call would wait for room, if there were none.
  bool Blocks(const FileCall& call) const {
    return !facts_.never_blocks && !(SocketFlagsOf(call.row, call.call) & MSG_DONTWAIT);
  }

  // How much of a long send is worth comparing, since the file takes less than that; or else
  // kNoSendLimit.
  virtual uint64_t SendLimit(const FileCall&) const { return kNoSendLimit; }

  // The queue that the file has, if any.
  virtual std::shared_ptr<Queue> FindQueue() const { return nullptr; }
  // The queue that a send may join, perhaps a new one. Null if the send has to wait instead.
  virtual std::shared_ptr<Queue> OpenQueue() { return nullptr; }
  // Queues a call that is no send but belongs behind the held ones, and returns its result.
  virtual std::optional<int64_t> HoldBehindSends(const FileCall&) { return std::nullopt; }

  // Makes a send that stays in the run in the thread's stead, so that it reaches the very file that
  // was looked at. Returns its result, or nothing if the thread has to make it.
  virtual std::optional<int64_t> SendInside(const FileCall&) { return std::nullopt; }

  // The call is about to be made for real. A result means that it must not be.
  virtual std::optional<int64_t> BeforeCall(const FileCall&) { return std::nullopt; }
  // The call was made. Returns the result that the program is to see.
  virtual int64_t AfterCall(const FileCall&, int64_t result) { return result; }
  // The run halts while the program has the file open.
  virtual void OnHalt() {}

 protected:
  FileFacts facts_;
};

// What all files of a run have in common.
struct RunFiles {
  // Finds out what descriptor `fd` of thread `tid` in process `pid` leads to.
  std::unique_ptr<File> Identify(pid_t pid, pid_t tid, int fd);

  RunBoundary boundary;
  Outbox outbox;
  // As in OutputOptions.
  bool queues = false;
  bool guards_files = false;
  ExemptFiles exempt{};
};

// Whether it is /proc/PID/mem, through which a program could change what has been compared.
bool IsMemoryFile(pid_t tid, int fd);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_FILE_H_
