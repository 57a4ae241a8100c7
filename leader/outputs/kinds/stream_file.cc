#include "leader/outputs/kinds/stream_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <utility>

#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "leader/outputs/budget.h"

namespace mvx {

namespace {

// Whether the call changes how the file would treat the bytes that are still held, or ends it.
bool HasToFollowAll(const FileCall& call, const FileFacts& file) {
  const Effect effect = call.row.effect;
  return call.row.sends || effect == Effect::kSetsEncoding ||
         (effect == Effect::kSetsMode && file.regular) || effect == Effect::kConnects ||
         (effect == Effect::kShutsDown && call.fd_in(1) != SHUT_RD);
}

// Changes the int that the call has stored.
template <typename Change>
void ChangeOutput(const FileCall& call, Change change) {
  for (const Region& region : call.remote.regions()) {
    int value = 0;
    if (region.direction != kOut || region.size < sizeof value) continue;
    call.remote.Read(region.kernel_address, &value, sizeof value);
    value = change(value);
    call.remote.Write(region.kernel_address, &value, sizeof value);
  }
}

}  // namespace

StreamFile::StreamFile(FoundFile found, bool outside)
    : File({.exists = true, .outside = outside}),
      run_(found.run),
      id_(found.id),
      duplicate_(std::move(found.duplicate)) {
  if (duplicate_.valid()) flags_ = fcntl(duplicate(), F_GETFL);
  facts_.never_blocks = flags_ & O_NONBLOCK;
}

void StreamFile::AllowQueue() {
  // Without a duplicate nothing is known, and the file may have a queue already.
  facts_.may_be_queued =
      run_.queues && facts_.outside && (!duplicate_.valid() || (flags_ & O_ACCMODE) != O_RDONLY);
}

UniqueFd StreamFile::Reopen() const {
  const std::string path = DescriptorPath(getpid(), duplicate());
  return WithinBudget(UniqueFd(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)));
}

uint64_t StreamFile::SendLimit(const FileCall& call) const {
  return duplicate_.valid() && !Blocks(call) ? MostAtOnce() : kNoSendLimit;
}

std::shared_ptr<Queue> StreamFile::OpenQueue() {
  // The program's own call finds out what is wrong with a file that reports trouble.
  pollfd trouble = {duplicate(), 0, 0};
  if (!facts_.may_be_queued || (flags_ & O_ACCMODE) == O_RDONLY || poll(&trouble, 1, 0) != 0)
    return nullptr;
  if (std::shared_ptr<Queue> known = FindQueue()) return Joins(*known) ? known : nullptr;
  std::unique_ptr<Sink> sink = MakeSink();
  return sink != nullptr && sink->fd() >= 0 ? run_.outbox.Open(key_, std::move(sink)) : nullptr;
}

// A pipe takes a write of up to PIPE_BUF bytes whole or not at all, and so does an eventfd. A
// socket would name the monitor as the sender.
std::optional<int64_t> StreamFile::SendInside(const FileCall& call) {
  const size_t size = call.call.args[2];
  const bool is_plain = call.row.has(kWritesFiles) && call.row.offset_arg == kNoArg &&
                        call.row.args[1].kind == Arg::kBuffer && size <= PIPE_BUF;
  const uint8_t* bytes = is_plain ? call.remote.Input(1, size) : nullptr;
  if ((facts_.outside && !facts_.exempt) || facts_.regular || facts_.socket || bytes == nullptr)
    return std::nullopt;
  const iovec data = {const_cast<uint8_t*>(bytes), size};
  ssize_t result = pwritev2(duplicate(), &data, 1, -1, RWF_NOWAIT);
  if (result < 0 && errno == EOPNOTSUPP && facts_.never_blocks)
    result = write(duplicate(), bytes, size);
  if (result < 0) return std::nullopt;
  duplicate_.Reset();
  return result;
}

std::optional<int64_t> StreamFile::BeforeCall(const FileCall& call) {
  if (const std::shared_ptr<Queue> queue = FindQueue()) {
    const bool meets = call.row.MeetsOutputOn(facts_.socket, facts_.datagrams);
    // The call may change what the file takes.
    if (meets ? facts_.socket
              : !call.row.sends && (HasToFollowAll(call, facts_) || call.row.changes_mode()))
      queue->Reconsider();
    if (HasToFollowAll(call, facts_)) {
      if (const std::optional<int64_t> result = LetQueueDrain(call, *queue)) return result;
    } else if (meets && !queue->empty()) {
      call.thread.AwaitFollowers();
      queue->Send(/*is_awaited=*/true);
    }
    // A connection hands out what it has received before its error. See AfterCall.
    const bool reports = call.row.sends || (call.row.receives && facts_.datagrams);
    if (reports && queue->has_error()) return -queue->TakeError();
  }
  // A duplicate that outlived a `close` by another thread would keep the file open.
  duplicate_.Reset();
  return std::nullopt;
}

// Waits until the queue is empty. Returns the call's result if it cannot wait.
std::optional<int64_t> StreamFile::LetQueueDrain(const FileCall& call, Queue& queue) {
  using std::chrono::milliseconds;
  const bool waits = !call.row.sends || Blocks(call);
  const int64_t patience = call.row.sends && waits && !queue.empty() ? SendPatience() : -1;
  const Clock::time_point deadline = Clock::now() + milliseconds(patience);
  for (;;) {
    queue.Revoke();
    queue.Send(/*is_awaited=*/true);
    if (queue.empty()) return std::nullopt;
    if (queue.state() == Queue::State::kFlowing) {
      call.thread.AwaitFollowers();
      continue;
    }
    // A real send has just failed, so an edge-triggered epoll will report the file again.
    const bool is_full = queue.state() == Queue::State::kFull;
    if (!waits && (is_full || facts_.datagrams)) return -EAGAIN;
    const int64_t left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
    const int64_t ready =
        is_full ? call.thread.AwaitWritable(call.fd, patience < 0 ? -1 : std::max<int64_t>(left, 0))
                : call.thread.AwaitWritable(-1, 1);
    // A call with a time limit is never restarted after a handler.
    if (IsInterrupted(ready)) return patience < 0 ? kRestartIfAsked : kRestartIfUnhandled;
    if (ready == 0 && patience >= 0 && (is_full || left <= 0)) return -EAGAIN;
  }
}

int64_t StreamFile::AfterCall(const FileCall& call, int64_t result) {
  const std::shared_ptr<Queue> queue = FindQueue();
  if (queue == nullptr || result == -EAGAIN || IsInterrupted(result)) return result;
  if (call.row.sends) {
    // A failure may have disconnected the socket, and MSG_MORE leaves a datagram half made.
    queue->OnOwnSend(/*leaves_doubt=*/IsError(result) ||
                     (facts_.datagrams && (SocketFlagsOf(call.row, call.call) & MSG_MORE)));
  }
  if (IsError(result)) return result;
  if (call.row.effect == Effect::kCountsUnsent)
    ChangeOutput(call, [&](int count) { return count + static_cast<int>(queue->held()); });
  // A held send may have taken the error that this call would have met.
  if (call.row.effect == Effect::kTakesError)
    ChangeOutput(call, [&](int error) { return error != 0 ? error : queue->TakeError(); });
  return result == 0 && call.row.receives && facts_.socket ? -queue->TakeError() : result;
}

}  // namespace mvx
