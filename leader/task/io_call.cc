// The calls that the leader alone makes.

#include <netinet/in.h>
#include <poll.h>
#include <sys/syscall.h>

#include <csignal>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agents/abi/turn.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/redirect.h"
#include "leader/memory/maps_file.h"
#include "leader/memory/scratch.h"
#include "leader/memory/shipping.h"
#include "leader/outputs/descriptor_table.h"
#include "leader/outputs/socket_facts.h"
#include "leader/task/calls.h"
#include "leader/task/io_rules.h"
#include "leader/task/substitutes.h"

namespace mvx {

namespace {

class IoCall : private CallingThread {
 public:
  IoCall(const IoCalls& parts, LeaderTask& task, RemoteCall& remote)
      : parts_(parts), task_(task), remote_(remote) {}

  void Handle() {
    if (rules_.NeedsFile()) file_ = table_.Inspect(call_);
    rules_.file = file_->facts();
    if (TalksToPeer())
      task_.inputs().LearnEnds(call_.fd, page().MarkOf(call_.fd), file_->socket(),
                               rules_.file.datagrams);
    if (rules_.file.maps == FileFacts::kLiveMaps && row_.receives)
      ReplaceMapsWithSnapshot(task_, call_.fd);
    if (rules_.file.maps == FileFacts::kLiveAuxv && row_.receives)
      ReplaceAuxvWithSnapshot(task_, call_.fd);
    if (table_.MayReadHeldOutput(call_)) AwaitFollowers();
    if (row_.bound != Bound::kNone ? task_.settings().limits_sends : remote_.summary().shortened)
      Limit();
    if (DropsInput()) {
      for (Region& region : remote_.regions()) {
        if (region.extent == Region::kResultElements || region.extent == Region::kShare)
          region.written = Arg::kNever;
      }
    }
    if (rules_.exempt()) {
      remote_.Exempt();
      parts_.ledger.CountExemptWrite();
      table_.NoteExemptWrite(call_, *file_);
    }

    const bool had_queue = table_.HasQueue(call_.fd);
    const std::optional<int64_t> held =
        rules_.relaxed() ? table_.Hold(call_, *file_) : std::nullopt;
    if (held && !had_queue && TalksToPeer()) {
      table_.OpenQueuesAhead(call_, [this](int fd, int socket) {
        task_.inputs().LearnEnds(fd, page().MarkOf(fd), socket, /*datagrams=*/false);
      });
    }
    if (held) {
      task_.Enter(remote_, RecordHeader::kHeld);
      result_.set_record(remote_.Result(0, *held, 0));
    } else if (const std::optional<int64_t> sent = SendInside()) {
      task_.Enter(remote_, 0);
      result_.set_record(remote_.Result(0, *sent, 0));
    } else {
      result_.set_record(CheckAndMake());
      MarkInput(*result_.mutable_record());
    }
    task_.Complete(remote_, std::move(result_));
  }

  std::optional<int64_t> AskFeatures(const Call& real) {
    for (const auto& feature : parts_.features) {
      if (const std::optional<int64_t> result = feature->Answer(task_, call_, real)) return result;
    }
    return std::nullopt;
  }

 private:
  ProcessPage& page() const { return task_.space().page(); }
  bool TalksToPeer() const {
    return rules_.file.socket && rules_.file.outside && task_.uses_hints();
  }

  void MarkInput(std::string& record) const {
    const int64_t fd =
        PeerDescriptor(row_, call_.call, Load<ResultHeader>(record.data()).value, TalksToPeer());
    if (fd >= 0 && task_.uses_hints())
      MarkResult(BytesOf(record).data(), page().MarkOf(static_cast<uint32_t>(fd)));
  }

  // No event can come between the send and its entry, since the fiber does not wait there.
  std::optional<int64_t> SendInside() {
    if (!row_.sends || !rules_.holds_outputs || !rules_.relaxed()) return std::nullopt;
    return file_->SendInside(call_);
  }

  // Under MSG_TRUNC a TCP socket drops what it would have received.
  bool DropsInput() const {
    return row_.receives && (SocketFlagsOf(row_, call_.call) & MSG_TRUNC) &&
           !rules_.file.datagrams &&
           SocketOption(file_->socket(), SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP;
  }

  void Limit() {
    remote_.SetSendLimit(row_.sends ? file_->SendLimit(call_) : FindBound(task_, remote_));
    // Bad memory makes the call run on the program's own buffers, where nothing shortens it.
    if (row_.sends && remote_.summary().faulty) remote_.SetSendLimit(kNoSendLimit);
    task_.CheckPlan(remote_.summary());
  }

  // Publishes the call, waits as the rules say and makes it. Returns the record of its result.
  std::string CheckAndMake() {
    const auto is_sound = [this] { return !remote_.summary().faulty && PrepareOutputs(remote_); };
    const bool yields = rules_.Yields(has_company(), is_sound);
    const uint8_t flags = yields ? RecordHeader::kYields : 0;
    task_.Enter(remote_, flags);
    table_.NoteEscapes(call_, *file_);
    std::shared_ptr<FileWrite> write;
    if (rules_.stores() && rules_.relaxed()) write = table_.NoteWrite(call_, task_.entry());
    AwaitVerdict(/*can_be_undone=*/write != nullptr);
    if (rules_.stores() && rules_.relaxed() && write == nullptr)
      write = table_.NoteWaitedWrite(call_, task_.entry());
    table_.BeforeCall(call_);

    Call real = WithinLimits();
    // Only the plan's copy of an array of buffers is shortened.
    const bool exposed =
        remote_.touches_segment()
            ? !segments_.NeedsRealMemory(remote_)
            : others_run() || (remote_.summary().shortened && row_.args[1].kind != Arg::kBuffer);
    const IoRules::Buffers buffers = rules_.ChooseBuffers(yields, exposed, others_run(), is_sound);
    std::optional<Scratch> scratch;
    if (buffers == IoRules::Buffers::kPrivate)
      scratch.emplace(task_, task_.scratch(), remote_, real);
    const bool without_turn = RunsWithoutTurn(flags, /*by_agent=*/false, others_run());
    if (without_turn) task_.GiveUpTurn();
    int64_t value = buffers == IoRules::Buffers::kNone ? -EFAULT : Make(real);
    if (write != nullptr) parts_.outputs.journal().OnResult(*write, value);
    const uint32_t ticket = without_turn ? task_.TakeTurn() : 0;

    if (!IsError(value)) value = Examine(value);
    std::string record = remote_.Result(flags, value, ticket);
    if (record.empty()) task_.Fail(absl::StrCat("out of memory for the result of ", row_.name));
    if (record.size() > kMaxShipment + kPageSize)
      task_.Fail(absl::StrCat(row_.name, " returned more than 1 GiB at once"));
    if (!scratch) return record;
    if (Untranslated as_is;
        !ApplyOutputs(remote_, BytesOf(record).subspan(OutputsOffset(flags)), as_is)) {
      record = remote_.Result(flags, -EFAULT, ticket);  // Another thread took the buffer away.
    }
    scratch->Finish();
    return record;
  }

  void AwaitVerdict(bool can_be_undone) {
    const IoRules::Wait wait = rules_.WaitsFor(
        remote_.touches_segment() && segments_.Holds(task_, remote_), can_be_undone);
    if (wait == IoRules::Wait::kNone) return;
    parts_.lockstep.AwaitApproval(wait == IoRules::Wait::kLockstep ? &row_ : nullptr);
  }

  // Shortens a send as its plan is, and a read to what one event can carry, since a read may always
  // be short.
  Call WithinLimits() const {
    Call real = remote_.call();
    if (remote_.summary().shortened && row_.args[1].kind == Arg::kBuffer)
      real.args[row_.args[1].count_arg] = remote_.send_limit();
    if (remote_.summary().shortened && row_.bound == Bound::kDescriptorTable)
      real.args[0] = 8 * remote_.send_limit();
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

  int64_t Make(const Call& real) {
    // Under SIGEV_THREAD the kernel would hand the leader's own pointers back to all variants.
    const uint8_t* event =
        row_.effect == Effect::kNotifies ? remote_.Input(1, sizeof(sigevent)) : nullptr;
    if (event != nullptr && Load<sigevent>(event).sigev_notify == SIGEV_THREAD) {
      parts_.ledger.WarnOnce(
          row_.name,
          "refused mq_notify with SIGEV_THREAD, which mvx cannot check. The program "
          "was told ENOSYS.");
      return -ENOSYS;
    }
    if (const std::optional<int64_t> result = file_->BeforeCall(call_)) return *result;
    if (const std::optional<int64_t> result = AskFeatures(real)) return *result;
    if (const std::optional<int64_t> result = MakeSubstitute(task_, call_, real))
      return file_->AfterCall(call_, *result);
    return file_->AfterCall(call_, task_.space_state().has_segments()
                                       ? segments_.Execute(task_, real)
                                       : task_.Execute(real));
  }

  // Learns from a call that has succeeded. Returns its result.
  int64_t Examine(int64_t value) {
    if (row_.effect == Effect::kOpens && row_.level == Level::kNever &&
        IsMemoryFile(tracee().tid(), static_cast<int>(value))) {
      Run({SYS_close, {static_cast<uint64_t>(value)}});
      parts_.ledger.WarnOnce(
          "mem",
          "refused to open /proc/PID/mem for writing, which would change one variant "
          "alone. The program was told EACCES.");
      return -EACCES;
    }
    table_.AfterCall(call_, *file_, value);
    if (rules_.file.maps != FileFacts::kNotMaps && row_.receives) {
      const auto list =
          rules_.file.maps >= FileFacts::kLiveAuxv ? ListWordAddresses : ListTextAddresses;
      list(task_, remote_.call(), value, result_);
    }
    return value;
  }

  // CallingThread:
  pid_t pid() const override { return task_.process().pid; }
  Tracee& tracee() override { return task_.tracee(); }
  Slot& slot() override { return task_.slot(); }
  uint32_t slot_index() const override { return task_.slot_index(); }
  bool has_company() const override { return task_.turn().members.size() > 1; }
  bool others_run() const override { return task_.mode().parallel(); }
  int64_t Run(const Call& call) override { return tracee().Run(call); }
  void AwaitFollowers() override { parts_.lockstep.AwaitApproval(); }
  int64_t AwaitWritable(int fd, int64_t milliseconds) override {
    const uint64_t request = task_.SpareMemory();
    tracee().Write(request, pollfd{fd, POLLOUT, 0});
    return task_.Execute({SYS_poll, {request, 1, static_cast<uint64_t>(milliseconds)}});
  }

  const IoCalls& parts_;
  LeaderTask& task_;
  RemoteCall& remote_;
  DescriptorTable& table_ = task_.descriptors();
  const Syscall& row_ = *remote_.row();
  const FileCall call_ = {*this, remote_};
  IoRules rules_ = {row_,
                    task_.settings().policy,
                    task_.settings().holds_outputs,
                    {},
                    task_.shares_descriptors()};
  std::unique_ptr<File> file_ = std::make_unique<File>();
  LeaderSharedMemory& segments_ = parts_.shared_memory;
  wire::Result result_;
};

}  // namespace

void IoCalls::Handle(LeaderTask& task, RemoteCall& call) const {
  IoCall(*this, task, call).Handle();
}

std::optional<int64_t> IoCalls::AskFeatures(LeaderTask& task, RemoteCall& call) const {
  return IoCall(*this, task, call).AskFeatures(call.call());
}

}  // namespace mvx
