#include "leader/task/io_call.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/redirect.h"
#include "kernel/syscalls/policy.h"
#include "leader/leader.h"
#include "leader/memory/maps_file.h"
#include "leader/memory/scratch.h"
#include "leader/memory/shipping.h"
#include "leader/outputs/descriptor_table.h"
#include "leader/task/task.h"

namespace mvx {

namespace {

class IoCall {
 public:
  IoCall(LeaderTask& task, RemoteCall& remote)
      : task_(task),
        leader_(task.leader()),
        remote_(remote),
        row_(*remote.row()),
        call_(remote.call()),
        fd_(static_cast<int>(call_.args[row_.fd_arg])) {}

  void Run() {
    Describe();
    wire::Result result;
    const bool relaxed = IsRelaxed(row_, leader_.options().policy, descriptor_.socket);
    if (const std::optional<int64_t> held =
            relaxed ? TryToHold(task_, remote_, descriptor_) : std::nullopt) {
      task_.Enter(remote_, RecordHeader::kHeld);
      result.set_record(remote_.Result(0, *held, 0));
      return task_.Complete(remote_, std::move(result));
    }

    const bool yields = Yields();
    const uint8_t flags = yields ? RecordHeader::kYields : 0;
    task_.Enter(remote_, flags);
    // Before the wait, which then covers all that was written to such a pipe until now.
    if (row_.sends && leader_.options().outputs == Outputs::kHeld) NoteEscapes();
    if (HasOutputToHold()) {
      leader_.ledger().CountLockstepCall();
      task_.AwaitFollowers();
    } else if (!relaxed) {
      leader_.lockstep().AwaitApproval(&row_);
    }
    Prepare();
    Call real = WithinLimits();
    std::optional<Scratch> scratch;
    // In the parallel modes other threads run during every call.
    const bool parallel = task_.mode().parallel();
    const bool wants_copies =
        remote_.touches_segment() ? !leader_.shared_memory().NeedsRealMemory(remote_) : parallel;
    if (yields || (wants_copies && CanUsePrivateBuffers()))
      scratch.emplace(task_, task_.notes().scratch, remote_, real);
    if (yields) task_.GiveUpTurn();
    // They could change the readable part of a bad buffer after it was compared.
    int64_t value = parallel && !scratch && row_.sends ? -EFAULT : Make(real);
    const uint32_t ticket = yields ? task_.TakeTurn() : 0;

    if (!IsError(value)) value = Examine(value, result);
    std::string record = remote_.Result(flags, value, ticket);
    if (record.size() > kMaxShipment + kPageSize)
      task_.Fail(absl::StrCat(row_.name, " returned more than 1 GiB at once"));
    if (scratch) {
      if (Untranslated as_is;
          !ApplyOutputs(remote_, BytesOf(record).subspan(OutputsOffset(flags)), as_is)) {
        record = remote_.Result(flags, -EFAULT, ticket);  // Another thread took the buffer away.
      }
      scratch->Finish();
    }
    result.set_record(std::move(record));
    task_.Complete(remote_, std::move(result));
  }

 private:
  void Describe() {
    const Level policy = leader_.options().policy;
    if (!row_.sends && !row_.receives && row_.blocking != Syscall::kBlocksOnFd &&
        !row_.changes_mode() && IsRelaxed(row_, policy, false) == IsRelaxed(row_, policy, true)) {
      return;
    }
    descriptor_ = leader_.descriptors().Describe(task_, fd_);
    if (descriptor_.maps == Descriptor::kLiveMaps && row_.receives)
      ReplaceMapsWithSnapshot(task_, fd_);
    DropStaleQueue(task_, fd_, descriptor_);
    SetHint(fd_, descriptor_.Hint());
  }

  void SetHint(int fd, uint8_t flags) {
    if (!task_.uses_hints()) return;
    ProcessPage& page = task_.space().page();
    const auto queue = task_.notes().queues.find(fd);
    if (queue == task_.notes().queues.end()) return page.SetHint(fd, flags);
    // The agent must not read past an error that a held send has taken from the socket.
    if (queue->second->connection()->has_error()) flags = 0;
    page.SetHint(fd, flags | DescriptorHint::kQueued);
    LetAgentClose(task_, fd);
  }

  bool HasOutputToHold() {
    const RunOptions& options = leader_.options();
    return (row_.sends && descriptor_.outside && options.outputs == Outputs::kHeld) ||
           (remote_.touches_segment() && leader_.shared_memory().Holds(task_, remote_));
  }

  // A call whose memory is bad keeps the turn: with private buffers it would not fail as it should.
  bool Yields() {
    const bool may_block =
        row_.blocking == Syscall::kMayBlock ||
        (row_.blocking == Syscall::kBlocksOnFd && descriptor_.exists && !descriptor_.never_blocks);
    return may_block && task_.turn().members.size() > 1 && CanUsePrivateBuffers();
  }

  bool CanUsePrivateBuffers() { return !remote_.summary().faulty && PrepareOutputs(remote_); }

  // A read may always be short, and no more than this can travel.
  Call WithinLimits() const {
    Call real = call_;
    for (const Arg& arg : std::span(row_.args, row_.arg_count)) {
      if (!arg.up_to_result || arg.shape.size != 1 || arg.count_arg == kNoArg) continue;
      uint64_t& count = real.args[arg.count_arg];
      if (count > kMaxShipment && count < kUserSpaceEnd / 2 &&
          !row_.args[arg.count_arg].is_32_bits()) {
        count = kMaxShipment;
      }
    }
    return real;
  }

  // What has to happen while the thread still has the turn.
  void Prepare() {
    const bool unshares =
        (row_.effect == Effect::kUnsharesTable && (call_.args[0] & CLONE_FILES)) ||
        (row_.effect == Effect::kClosesMany && (call_.args[2] & CLOSE_RANGE_UNSHARE));
    if (unshares && task_.turn().members.size() > 1) task_.StopUsingHints();
    if (row_.effect == Effect::kConnects) leader_.descriptors().NoteConnect(remote_.BlobData(0));
    if (!task_.uses_hints()) return;
    const auto fd = static_cast<uint32_t>(fd_);
    if (row_.effect == Effect::kCloses ||
        (row_.effect == Effect::kReplaces && static_cast<uint32_t>(call_.args[0]) != fd)) {
      ReleaseQueues(task_, fd, fd);
      SetHint(fd_, 0);
    } else if (row_.effect == Effect::kClosesMany && !(call_.args[2] & CLOSE_RANGE_CLOEXEC)) {
      ReleaseQueues(task_, fd, static_cast<uint32_t>(call_.args[1]));
      Leader::ForgetHints(task_);
    }
  }

  void NoteEscape(int fd) {
    if (leader_.descriptors().NoteEscape(task_, fd)) leader_.ForgetAllHints();
  }

  // A pipe is an output once it is passed to the outside. So is one that the kernel is told to
  // forward, as that call may wait and then take bytes that nobody has verified.
  void NoteEscapes() {
    if (row_.source_arg != kNoArg && !descriptor_.regular)
      NoteEscape(static_cast<int>(call_.args[row_.source_arg]));
    if (!descriptor_.outside) return;
    for (const Region& region : remote_.regions()) {
      if (region.form != Region::kControl) continue;
      msghdr message = {};
      message.msg_control = region.copy;
      message.msg_controllen = region.size;
      for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
           part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
        const uint8_t* start = reinterpret_cast<uint8_t*>(part);
        const size_t size = std::min<size_t>(part->cmsg_len, region.copy + region.size - start);
        for (size_t at = CMSG_LEN(0); at + sizeof(int) <= size; at += sizeof(int)) {
          NoteEscape(Load<int>(start + at));
        }
      }
    }
  }

  // The kernel would hand the leader's own pointers back to all variants, as data on a socket.
  bool NotifiesByThread() const {
    const uint8_t* event =
        row_.effect == Effect::kNotifies ? remote_.Input(1, sizeof(sigevent)) : nullptr;
    return event != nullptr && Load<sigevent>(event).sigev_notify == SIGEV_THREAD;
  }

  int64_t Make(const Call& real) {
    if (NotifiesByThread()) {
      leader_.ledger().WarnOnce(
          row_.name,
          "refused mq_notify with SIGEV_THREAD, which mvx cannot check. The program "
          "was told ENOSYS.");
      return -ENOSYS;
    }
    if (row_.sends || row_.effect == Effect::kSetsEncoding) {
      if (const std::optional<int64_t> result = LetHeldSendsLeave(task_, call_, fd_, descriptor_))
        return *result;
    }
    // A duplicate that outlived a `close` by another thread would keep the file open.
    descriptor_.duplicate.Reset();
    const int64_t result = task_.notes().has_segments()
                               ? leader_.shared_memory().Execute(task_, real)
                               : task_.Execute(real);
    return row_.receives ? WithHeldError(task_, descriptor_, result) : result;
  }

  // Learns from a call that has succeeded. Returns its result.
  int64_t Examine(int64_t value, wire::Result& result) {
    const auto new_fd = static_cast<int>(value);
    if (row_.effect == Effect::kOpens && row_.level == Level::kNever &&
        IsMemoryFile(task_.tracee().tid(), new_fd)) {
      task_.tracee().Run({SYS_close, {static_cast<uint64_t>(new_fd)}});
      leader_.ledger().WarnOnce(
          "mem",
          "refused to open /proc/PID/mem for writing, which would change one variant "
          "alone. The program was told EACCES.");
      return -EACCES;
    }
    if (row_.changes_mode()) {
      // Duplicates share the mode. Only a hint that wrongly says "never blocks" does harm.
      const Descriptor after = leader_.descriptors().Describe(task_, fd_);
      if (descriptor_.never_blocks && !after.never_blocks) Leader::ForgetHints(task_);
      SetHint(fd_, after.Hint());
    }
    if (descriptor_.maps != Descriptor::kNotMaps && row_.receives)
      ListTextAddresses(task_, call_, value, result);
    if (row_.effect == Effect::kMakesEpoll) NoteEpoll(task_, new_fd);
    if (row_.effect == Effect::kDuplicates || row_.effect == Effect::kReplaces)
      NoteDuplicate(task_, static_cast<int>(call_.args[0]), new_fd);
    if (row_.effect == Effect::kListens) leader_.descriptors().NoteListener(task_, fd_);
    // A datagram socket can send elsewhere too.
    const bool is_pair =
        row_.effect == Effect::kMakesSocketPair && (call_.args[1] & 0xf) != SOCK_DGRAM;
    // In a partial run, whoever reads the other end may be unchecked.
    if ((is_pair || row_.effect == Effect::kMakesPipe) && leader_.partial() == nullptr) {
      if (const auto ends = task_.tracee().Read<std::array<int, 2>>(call_.args[is_pair ? 3 : 0])) {
        leader_.descriptors().NoteInsidePair(task_, (*ends)[0], (*ends)[1]);
      }
    }
    return value;
  }

  LeaderTask& task_;
  Leader& leader_;
  RemoteCall& remote_;
  const Syscall& row_;
  const Call& call_;
  const int fd_;
  Descriptor descriptor_;
};

}  // namespace

void HandleIoCall(LeaderTask& task, RemoteCall& call) { IoCall(task, call).Run(); }

}  // namespace mvx
