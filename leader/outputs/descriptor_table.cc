#include "leader/outputs/descriptor_table.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "agents/abi/held.h"
#include "base/files.h"
#include "kernel/fd_injector.h"
#include "kernel/marshal/text.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/task/task.h"

namespace mvx {

namespace {

using Connection = Outbox::Connection;

UniqueFd Borrow(LeaderTask& task, uint64_t fd) {
  return BorrowDescriptor(task.process().pid, task.tracee().tid(), static_cast<int>(fd))
      .value_or(UniqueFd());
}

// These two take the bytes that the call would send, as it would, if there is room for them.

std::string TakeFromFile(LeaderTask& task, RemoteCall& call, const Connection& connection) {
  const uint64_t* args = call.call().args;
  const UniqueFd file = Borrow(task, args[1]);
  struct stat status = {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const uint8_t* given = call.Input(2, sizeof(off_t));
  const off_t offset = given != nullptr ? Load<off_t>(given) : lseek(file.get(), 0, SEEK_CUR);
  if (offset < 0 || offset >= status.st_size) return "";
  const size_t size = std::min<uint64_t>(args[3], status.st_size - offset);
  if (!task.leader().outbox().HasRoom(connection, size)) return "";
  std::string bytes = ReadAt(file.get(), offset, size).value_or("");
  const off_t end = offset + std::ssize(bytes);
  const bool moved = given != nullptr ? task.tracee().Write(args[2], end)
                                      : lseek(file.get(), end, SEEK_SET) == end;
  return moved ? bytes : "";
}

std::string TakeFromPipe(LeaderTask& task, const Call& call, const Connection& connection) {
  const UniqueFd pipe = Borrow(task, call.args[0]);
  int available = 0;
  if (call.args[1] != 0 || call.args[3] != 0 || fcntl(pipe.get(), F_GETPIPE_SZ) < 0 ||
      (fcntl(pipe.get(), F_GETFL) & O_ACCMODE) == O_WRONLY ||
      ioctl(pipe.get(), FIONREAD, &available) != 0) {
    return "";
  }
  const size_t size = std::min<uint64_t>(call.args[4], available);
  if (!task.leader().outbox().HasRoom(connection, size)) return "";
  // Unlike read, this cannot block if another reader was quicker.
  std::string bytes(size, '\0');
  const iovec buffer = {bytes.data(), size};
  bytes.resize(std::max<ssize_t>(vmsplice(pipe.get(), &buffer, 1, SPLICE_F_NONBLOCK), 0));
  return bytes;
}

std::string TakeBytes(LeaderTask& task, RemoteCall& call, const Connection& connection) {
  if (call.row()->payload == Payload::kFile) return TakeFromFile(task, call, connection);
  if (call.row()->payload == Payload::kPipe) return TakeFromPipe(task, call.call(), connection);
  const int64_t size = HoldableSize(*call.row(), call.call(), call.regions());
  std::string bytes;
  if (size <= 0 || !task.leader().outbox().HasRoom(connection, size)) return bytes;
  for (const Region& region : call.regions()) {
    if (region.form == Region::kElements)
      bytes.append(reinterpret_cast<char*>(region.copy), region.size);
  }
  return bytes;
}

std::optional<int64_t> TryToHoldShutdown(LeaderTask& task, const Call& call,
                                         const Descriptor& descriptor) {
  const std::shared_ptr<Connection> connection = task.leader().outbox().Find(descriptor.inode);
  const auto how = static_cast<int>(call.args[1]);
  if (connection == nullptr || (how != SHUT_WR && how != SHUT_RDWR)) return std::nullopt;
  if (connection->empty()) {
    connection->Close();
    return std::nullopt;
  }
  if (how == SHUT_RDWR) shutdown(descriptor.duplicate.get(), SHUT_RD);
  task.leader().outbox().HoldShutdown(connection);
  return 0;
}

// Leaves further sends on `fd` to the thread's agent.
void GrantQueue(LeaderTask& task, int fd, const std::shared_ptr<Connection>& connection) {
  auto& queues = task.notes().queues;
  if (!queues.contains(fd)) {
    queues[fd] = std::make_unique<Outbox::Reference>(connection, task.space().page().hints[fd]);
    // A parallel thread may have closed it meanwhile, and accepted another client.
    if (task.mode().parallel())
      DropStaleQueue(task, fd, task.leader().descriptors().Describe(task, fd));
  }
  const auto queue = queues.find(fd);
  if (queue == queues.end() || queue->second->closed_by_agent()) return;
  queue->second->Grant(task.slot_index());
  LetAgentClose(task, fd);
}

// Before a close. The monitor's duplicate would keep the socket in the program's epoll sets.
void LeaveEpollSets(LeaderTask& task, int fd, const Connection& connection) {
  LeaderSpace::Inherited& known = task.notes().inherited;
  // Only the kernel knows whether this is the last close, so let it decide without the duplicate.
  const bool may_not_be_last = known.twins.erase(fd) != 0;
  if (may_not_be_last && !known.epolls.empty() && !connection.empty()) task.AwaitFollowers();
  if (connection.empty()) return;
  std::erase_if(known.epolls, [&](int epoll) {
    const int64_t result = task.tracee().Run(
        {SYS_epoll_ctl, {static_cast<uint64_t>(epoll), EPOLL_CTL_DEL, static_cast<uint64_t>(fd)}});
    return result == -EBADF || result == -EINVAL;
  });
}

void KeepClosesFromAgent(LeaderTask& task) {
  for (const auto& [fd, reference] : task.notes().queues)
    task.space().page().hints[fd].flags &= ~DescriptorHint::kClosable;
}

// How long a blocking send may wait, as poll takes it.
uint64_t SendPatience(const Descriptor& descriptor) {
  timeval limit = {};
  socklen_t size = sizeof limit;
  getsockopt(descriptor.duplicate.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, &size);
  const int64_t milliseconds = limit.tv_sec * 1000 + (limit.tv_usec + 999) / 1000;
  return milliseconds > 0 ? std::min<int64_t>(milliseconds, INT32_MAX) : -1;
}

}  // namespace

std::optional<int64_t> TryToHold(LeaderTask& task, RemoteCall& call, Descriptor& descriptor) {
  Leader& leader = task.leader();
  if (!descriptor.socket || !leader.queues_outputs()) return std::nullopt;
  leader.DrainRings();
  if (call.row()->effect == Effect::kShutsDown)
    return TryToHoldShutdown(task, call.call(), descriptor);
  const auto fd = static_cast<uint32_t>(call.call().args[call.row()->fd_arg]);
  if (!call.row()->sends || !descriptor.outside || call.summary().faulty || !task.uses_hints() ||
      fd >= ProcessPage::kDescriptors ||
      leader.descriptors().MayLeadBackInside(descriptor.duplicate.get())) {
    return std::nullopt;
  }
  const std::shared_ptr<Connection> connection =
      leader.outbox().Open(descriptor.inode, descriptor.duplicate);
  if (connection == nullptr || !connection->open()) return std::nullopt;
  const std::string bytes = TakeBytes(task, call, *connection);
  if (bytes.empty()) return std::nullopt;
  leader.outbox().Hold(connection, bytes);
  if (std::exchange(task.slot().outputs.last_held, fd + 1) != fd + 1)
    --leader.bell().page().replies_awaited;
  GrantQueue(task, static_cast<int>(fd), connection);
  return std::ssize(bytes);
}

bool HoldRecord(LeaderTask& task, std::string_view record, std::string_view file_data) {
  const std::optional<ParsedEntry> entry = ParseEntry(record);
  if (!entry || entry->row == nullptr || !entry->row->sends) return false;
  const auto queue =
      task.notes().queues.find(static_cast<int>(entry->call.args[entry->row->fd_arg]));
  if (queue == task.notes().queues.end()) return false;
  const std::shared_ptr<Connection>& connection = queue->second->connection();
  if (connection->held() > 2 * Outbox::kConnectionLimit) return false;
  Outbox& outbox = task.leader().outbox();
  if (entry->row->payload == Payload::kFile) {
    outbox.Hold(connection, file_data);
    return true;
  }
  for (const Blob& blob : entry->blobs) {
    if (blob.header.encoding != BlobHeader::kWhole) return false;
    outbox.Hold(connection, blob.stored);
  }
  return true;
}

// Where LeaveEpollSets would have no more to do than the agent can.
void LetAgentClose(LeaderTask& task, uint32_t fd) {
  const LeaderSpace::Inherited& known = task.notes().inherited;
  if (known.epolls.size() > 1 || known.twins.contains(static_cast<int>(fd))) return;
  ProcessPage& page = task.space().page();
  page.only_epoll = known.epolls.empty() ? -1 : *known.epolls.begin();
  page.hints[fd].flags |= DescriptorHint::kClosable;
}

void NoteCloseRecord(LeaderTask& task, std::string_view record) {
  auto& queues = task.notes().queues;
  const std::optional<ParsedEntry> entry = queues.empty() ? std::nullopt : ParseEntry(record);
  const auto queue = entry ? queues.find(static_cast<int>(entry->call.args[0])) : queues.end();
  if (queue == queues.end()) return;
  queue->second->OnClosedByAgent();
  task.leader().EndQueueLater(task, queue->first);
}

void DropStaleQueue(LeaderTask& task, int fd, const Descriptor& descriptor) {
  auto& queues = task.notes().queues;
  const auto queue = queues.find(fd);
  if (queue == queues.end() || !descriptor.exists || !task.uses_hints() ||
      (descriptor.socket &&
       queue->second->connection() == task.leader().outbox().Find(descriptor.inode))) {
    return;
  }
  task.leader().DrainRings();
  queues.erase(fd);
}

void NoteEpoll(LeaderTask& task, int fd) {
  task.notes().inherited.epolls.insert(fd);
  KeepClosesFromAgent(task);
}

void NoteDuplicate(LeaderTask& task, int original, int duplicate) {
  LeaderSpace::Inherited& known = task.notes().inherited;
  known.twins.insert({original, duplicate});
  if (known.epolls.contains(original)) known.epolls.insert(duplicate);
  KeepClosesFromAgent(task);
}

void NoteFork(LeaderTask& parent, pid_t child) {
  LeaderSpace::Inherited& known = parent.notes().inherited;
  if (known.epolls.empty()) return;
  for (const int fd : NumberedEntries(ProcPath(child, "fd"))) known.twins.insert(fd);
  KeepClosesFromAgent(parent);
}

void NoteExec(LeaderTask& task) {
  const pid_t tid = task.tracee().tid();
  for (const int fd : NumberedEntries(ProcPath(tid, "fd"))) {
    if (ReadLink(DescriptorPath(tid, fd)) == "anon_inode:[eventpoll]") NoteEpoll(task, fd);
  }
  // Any of them may have a twin, here or in another process.
  NoteFork(task, tid);
}

std::optional<int64_t> LetHeldSendsLeave(LeaderTask& task, const Call& call, int fd,
                                         const Descriptor& descriptor) {
  Outbox& outbox = task.leader().outbox();
  const std::shared_ptr<Connection> connection =
      descriptor.socket ? outbox.Find(descriptor.inode) : nullptr;
  if (connection == nullptr) return std::nullopt;
  connection->Revoke();
  const Syscall& row = *FindRow(call);
  const bool waits =
      !row.sends || (!descriptor.never_blocks && !(SocketFlagsOf(row, call) & MSG_DONTWAIT));
  for (outbox.Retry(connection); !connection->empty(); outbox.Retry(connection)) {
    if (!connection->blocked()) {
      task.AwaitFollowers();
      continue;
    }
    // A real send has just failed, so an edge-triggered epoll will report the socket again.
    if (!waits) return -EAGAIN;
    const uint64_t request = task.SpareMemory();
    task.tracee().Write(request, pollfd{fd, POLLOUT, 0});
    const int64_t ready = task.Execute({SYS_poll, {request, 1, SendPatience(descriptor)}});
    if (IsInterrupted(ready)) return kRestartIfAsked;
    if (ready == 0) return -EAGAIN;
  }
  if (!row.sends || !connection->has_error()) return std::nullopt;
  return -connection->TakeError();
}

int64_t WithHeldError(LeaderTask& task, const Descriptor& descriptor, int64_t result) {
  if (result != 0 || !descriptor.socket) return result;
  const std::shared_ptr<Connection> connection = task.leader().outbox().Find(descriptor.inode);
  return connection != nullptr ? -connection->TakeError() : 0;
}

void ReleaseQueues(LeaderTask& task, uint32_t first, uint32_t last) {
  auto& queues = task.notes().queues;
  if (queues.empty() || first > INT32_MAX) return;
  task.leader().DrainRings();
  for (auto queue = queues.lower_bound(static_cast<int>(first));
       queue != queues.end() && static_cast<uint32_t>(queue->first) <= last;) {
    // While this waits, a parallel thread's agent may close the descriptor, which ends the entry.
    const int fd = queue->first;
    const std::shared_ptr<Connection> connection = queue->second->connection();
    LeaveEpollSets(task, fd, *connection);
    queues.erase(fd);
    queue = queues.upper_bound(fd);
  }
}

}  // namespace mvx
