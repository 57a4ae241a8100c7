#include "leader/outputs/descriptor_table.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>
#include <utility>

#include "base/files.h"
#include "kernel/marshal/text.h"
#include "kernel/proc.h"

namespace mvx {

namespace {

// A dup2 or dup3 that fails leaves its target as it is.
bool WillReplace(const FileCall& call) {
  const bool has_bad_flags = call.row.arg_count > 2 && (call.fd_in(2) & ~O_CLOEXEC) != 0;
  struct stat link = {};
  const bool lacks_source =
      lstat(DescriptorPath(call.thread.tracee().tid(), call.fd_in(0)).c_str(), &link) != 0 &&
      errno == ENOENT;
  return call.fd_in(0) != call.fd && !has_bad_flags && !lacks_source;
}

}  // namespace

DescriptorTable::DescriptorTable(RunOutputs& run, ProcessPage& page) : run_(run), hints_(page) {
  run_.tables_.insert(this);
}

DescriptorTable::~DescriptorTable() { run_.tables_.erase(this); }

std::shared_ptr<DescriptorTable> DescriptorTable::Fork(pid_t child, ProcessPage& page) {
  NoteTwinsIn(child);
  hints_.ShareAll();
  SharePositions();
  auto copy = std::make_shared<DescriptorTable>(run_, page);
  copy->epolls_ = epolls_;
  copy->twins_ = twins_;
  return copy;
}

void DescriptorTable::OnExec(pid_t tid) {
  for (const int fd : NumberedEntries(ProcPath(tid, "fd"))) {
    if (ReadLink(DescriptorPath(tid, fd)) == "anon_inode:[eventpoll]") epolls_.insert(fd);
  }
  NoteTwinsIn(tid);
}

// Any descriptor of the process may have a twin. That matters only to epoll sets.
void DescriptorTable::NoteTwinsIn(pid_t pid) {
  if (epolls_.empty()) return;
  for (const int fd : NumberedEntries(ProcPath(pid, "fd"))) twins_.insert(fd);
  KeepClosesFromAgent();
}

void DescriptorTable::SetServes(uint32_t slot, bool serves) {
  strangers_.erase(slot);
  if (senders_.contains(slot)) OnSenderChanged(slot);
  if (serves) return;
  strangers_.insert(slot);
  SharePositions();
}

void DescriptorTable::SharePositions() {
  unshared_.clear();
  for (auto& [fd, stored] : stored_) stored.grant.OnPositionShared();
}

std::unique_ptr<File> DescriptorTable::Identify(const FileCall& call) {
  return run_.files().Identify(call.thread.pid(), call.thread.tracee().tid(), call.fd);
}

std::unique_ptr<File> DescriptorTable::Inspect(const FileCall& call) {
  std::unique_ptr<File> file = Identify(call);
  DropStaleQueue(call, *file);
  SetHint(call, file->facts());
  return file;
}

void DescriptorTable::SetHint(const FileCall& call, const FileFacts& facts) {
  if (!Serves(call)) return;
  const auto entry = queues_.find(call.fd);
  if (entry == queues_.end()) return hints_.Set(call.fd, facts, 0);
  // The agent must not read past an error that a held send has taken from the socket.
  const Queue& queue = *entry->second.queue();
  hints_.Set(call.fd, queue.has_error() ? FileFacts() : facts, DescriptorHint::kQueued);
  LetAgentClose(call.fd, queue);
}

// Ends the queue of the call's descriptor if that number now leads to another file.
void DescriptorTable::DropStaleQueue(const FileCall& call, const File& file) {
  const auto entry = queues_.find(call.fd);
  if (entry == queues_.end() || !file.facts().exists || !Serves(call) ||
      entry->second.queue() == file.FindQueue()) {
    return;
  }
  EndQueue(call.thread, call.fd);
}

// In the parallel modes another thread's agent may be in the middle of adding to the queue. That
// takes a moment at most, unless the program has overwritten the hint.
void DescriptorTable::EndQueue(CallingThread& thread, int fd) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
  for (auto entry = queues_.find(fd); entry != queues_.end(); entry = queues_.find(fd)) {
    entry->second.queue()->Revoke();
    if (!entry->second.hint().is_in_use() || Clock::now() > deadline) break;
    thread.AwaitFollowers();
  }
  run_.DrainRings();
  queues_.erase(fd);
}

std::shared_ptr<FileWrite> DescriptorTable::NoteWrite(const FileCall& call,
                                                      std::string_view entry) {
  // The entry has to show which bytes the call writes.
  if (!run_.options_.undoes || call.row.payload != Payload::kMemory || call.remote.summary().faulty)
    return nullptr;
  const UniqueFd duplicate = call.thread.Borrow(call.fd);
  Journal::TrackedFile tracked = run_.journal().Track(duplicate.get());
  if (tracked == nullptr) return nullptr;
  Grant(call, duplicate.get(), tracked);
  return run_.journal().NoteOwn(tracked, call.remote, duplicate.get(), entry);
}

void DescriptorTable::NoteExemptWrite(const FileCall& call, const File& file) {
  if (file.facts().regular) Grant(call, call.thread.Borrow(call.fd).get(), nullptr);
}

// Lets the agent make later writes. They are exempt if no file in the journal is given.
void DescriptorTable::Grant(const FileCall& call, int duplicate, Journal::TrackedFile tracked) {
  struct stat status = {};
  if (!Serves(call) || !Hints::Cover(call.fd) || fstat(duplicate, &status) != 0) return;
  // An agent may have closed an earlier descriptor of this number.
  run_.DrainRings();
  StoredFile& stored = stored_.try_emplace(call.fd, hints_, call.fd).first->second;
  stored.file = std::move(tracked);
  stored.closed_by_agent = false;
  stored.grant.Give({status.st_dev, status.st_ino},
                    fcntl(duplicate, F_GETFL) & O_APPEND ? FileGrant::kAtEnd
                    : unshared_.contains(call.fd)        ? FileGrant::kAtPosition
                                                         : FileGrant::kAtOffset,
                    /*is_exempt=*/stored.file == nullptr);
}

std::shared_ptr<FileWrite> DescriptorTable::NoteWaitedWrite(const FileCall& call,
                                                            std::string_view entry) {
  if (!run_.options_.undoes) return nullptr;
  return run_.journal().NoteWaited(call.remote, call.thread.Borrow(call.fd).get(), entry);
}

// The monitor may have more rights than the program, so it undoes writes only in a file that this
// process has open for writing.
std::optional<std::shared_ptr<FileWrite>> DescriptorTable::OnUndoNote(std::string_view note,
                                                                      std::string_view entry,
                                                                      uint64_t least) {
  if (entry.size() < sizeof(RecordHeader) + sizeof(int)) return std::nullopt;
  const auto stored = stored_.find(Load<int>(&entry[sizeof(RecordHeader)]));
  return run_.journal().NoteAgents(stored != stored_.end() ? stored->second.file : nullptr, note,
                                   entry, least);
}

// A pipe is an output once it is passed to the outside. So is one that the kernel is told to
// forward, as that call may wait and then take bytes that nobody has verified.
void DescriptorTable::NoteEscapes(const FileCall& call, const File& file) {
  if (!call.row.sends || !run_.options_.holds) return;
  const auto escapes = [&](int fd) {
    if (!run_.files().boundary.NoteEscape(call.thread.tracee().tid(), fd)) return;
    for (DescriptorTable* table : run_.tables_) table->ForgetHints();
  };
  if (call.row.source_arg != kNoArg && !file.facts().regular)
    escapes(call.fd_in(call.row.source_arg));
  for (const Region& region : call.remote.regions()) {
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
        hints_.Share(Load<int>(start + at));
        if (unshared_.contains(Load<int>(start + at))) SharePositions();
        if (file.facts().outside) escapes(Load<int>(start + at));
      }
    }
  }
}

void DescriptorTable::BeforeCall(const FileCall& call) {
  const Effect effect = call.row.effect;
  const uint64_t* args = call.call.args;
  const bool unshares = (effect == Effect::kUnsharesTable && (args[0] & CLONE_FILES)) ||
                        (effect == Effect::kClosesMany && (args[2] & CLOSE_RANGE_UNSHARE));
  if (unshares && call.thread.has_company()) {
    SetServes(call.thread.slot_index(), false);
    call.thread.slot().policy.uses_hints = false;
  }
  if (effect == Effect::kTakesForeign) {
    for (DescriptorTable* table : run_.tables_) table->SharePositions();
  }
  if (effect == Effect::kConnects) run_.files().boundary.NoteConnect(call.remote.BlobData(0));
  if (!Serves(call)) return;
  if (effect == Effect::kCloses || (effect == Effect::kReplaces && WillReplace(call))) {
    Release(call.thread, call.fd, call.fd);
    hints_.CountCloses(call.fd, call.fd);
    SetHint(call, {});
  } else if (effect == Effect::kClosesMany && !(args[2] & CLOSE_RANGE_CLOEXEC)) {
    Release(call.thread, call.fd, call.fd_in(1));
    hints_.CountCloses(call.fd, call.fd_in(1));
    ForgetHints();
  }
}

void DescriptorTable::AfterCall(const FileCall& call, const File& file, int64_t result) {
  const auto new_fd = static_cast<int>(result);
  if (call.row.changes_mode()) {
    // Duplicates share the mode. Only a hint that wrongly says "never blocks" does harm.
    const FileFacts after = Identify(call)->facts();
    if (file.facts().never_blocks && !after.never_blocks) ForgetHints();
    if (after.regular) {
      // So does a grant that is wrong about O_APPEND. The next write looks at that again.
      for (DescriptorTable* table : run_.tables_) table->RevokeGrants();
    }
    SetHint(call, after);
  }
  if (call.row.sends) LearnFromOwnSend(call, file, result);
  if (call.row.has(kChangesSender)) OnSenderChanged(call.thread.slot_index());
  switch (call.row.effect) {
    case Effect::kOpens:
      if (Serves(call)) unshared_.insert(new_fd);
      return;
    case Effect::kMakesEpoll:
      epolls_.insert(new_fd);
      return KeepClosesFromAgent();
    case Effect::kReplaces:
      // Another thread may have come to the monitor with the old file during the call.
      if (call.thread.others_run()) BeforeCall(call);
      [[fallthrough]];
    case Effect::kDuplicates:
      twins_.insert({call.fd_in(0), new_fd});
      if (Serves(call) && unshared_.contains(call.fd_in(0))) unshared_.insert(new_fd);
      hints_.Share(call.fd_in(0));
      if (epolls_.contains(call.fd_in(0))) epolls_.insert(new_fd);
      return KeepClosesFromAgent();
    case Effect::kUnlocksTerminal:
      return run_.files().boundary.NoteNewTerminal();
    case Effect::kBinds:
      return run_.files().boundary.NoteBound(call.thread.Borrow(call.fd).get());
    case Effect::kListens:
      return run_.files().boundary.NoteListener(call.thread.Borrow(call.fd).get());
    case Effect::kMakesPipe:
      return NoteInsidePair(call, call.call.args[0]);
    case Effect::kMakesSocketPair:
      // A datagram socket can send elsewhere too.
      if ((call.call.args[1] & 0xf) != SOCK_DGRAM) NoteInsidePair(call, call.call.args[3]);
      return;
    default:
      return;
  }
}

void DescriptorTable::RevokeGrants() {
  for (auto& [fd, stored] : stored_) stored.grant.Revoke();
}

void DescriptorTable::NoteInsidePair(const FileCall& call, uint64_t address) {
  if (!run_.options_.trusts_own_pipes) return;
  Tracee& tracee = call.thread.tracee();
  if (const auto ends = tracee.Read<std::array<int, 2>>(address))
    run_.files().boundary.NoteInsidePair(tracee.tid(), (*ends)[0], (*ends)[1]);
}

// Descriptors `first` to `last` are about to be closed. What is held for them is still sent.
void DescriptorTable::Release(CallingThread& thread, uint32_t first, uint32_t last) {
  if (first > INT32_MAX) return;
  const auto erase_from = [&](auto& descriptors) {
    descriptors.erase(
        descriptors.lower_bound(static_cast<int>(first)),
        descriptors.upper_bound(static_cast<int>(std::clamp<uint32_t>(last, first, INT32_MAX))));
  };
  erase_from(unshared_);
  if (queues_.empty() && stored_.empty()) return;
  run_.DrainRings();
  erase_from(stored_);
  for (auto entry = queues_.lower_bound(static_cast<int>(first));
       entry != queues_.end() && static_cast<uint32_t>(entry->first) <= last;) {
    // While this waits, another thread's agent may close the descriptor, which ends the entry.
    const int fd = entry->first;
    const std::shared_ptr<Queue> queue = entry->second.queue();
    PrepareClose(thread, fd, *queue);
    EndQueue(thread, fd);
    entry = queues_.upper_bound(fd);
  }
}

// After a close, the monitor's duplicate would keep the socket in the program's epoll sets.
void DescriptorTable::PrepareClose(CallingThread& thread, int fd, const Queue& queue) {
  // Only the kernel knows whether this is the last close, so let it decide without the duplicate.
  const bool may_not_be_last = twins_.erase(fd) != 0;
  // A close keeps the turn, so only a thread that is alone may wait in it for the peer.
  const bool lingers = !thread.has_company() && queue.sink().Lingers();
  if ((lingers || (may_not_be_last && !epolls_.empty())) && !queue.empty()) thread.AwaitFollowers();
  if (lingers && queue.empty() && queue.references() == 1) queue.sink().LeaveCloseToProgram();
  if (queue.empty()) return;
  std::erase_if(epolls_, [&](int epoll) {
    const int64_t result = thread.Run(
        {SYS_epoll_ctl, {static_cast<uint64_t>(epoll), EPOLL_CTL_DEL, static_cast<uint64_t>(fd)}});
    return result == -EBADF || result == -EINVAL;
  });
}

// The agent may close a queued descriptor where PrepareClose would make one call at most.
void DescriptorTable::LetAgentClose(int fd, const Queue& queue) {
  if (epolls_.size() > 1 || twins_.contains(fd) || queue.sink().Lingers()) return;
  hints_.AllowClose(fd, epolls_.empty() ? -1 : *epolls_.begin());
}

void DescriptorTable::KeepClosesFromAgent() {
  for (auto& [fd, reference] : queues_) reference.hint().ForbidClose();
}

void DescriptorTable::OnCloseRecord(std::string_view record) {
  if (record.size() < sizeof(RecordHeader) + sizeof(int)) return;
  const auto fd = Load<int>(&record[sizeof(RecordHeader)]);
  unshared_.erase(fd);
  const auto stored = stored_.find(fd);
  const auto entry = queues_.find(fd);
  if (stored != stored_.end()) {
    stored->second.closed_by_agent = true;
    stored->second.grant.Revoke();
  }
  if (entry != queues_.end()) entry->second.hint().OnClosedByAgent();
  if (stored != stored_.end() || entry != queues_.end())
    run_.closed_.push_back({weak_from_this(), fd});
}

void DescriptorTable::ForgetClosed(int fd) {
  const auto stored = stored_.find(fd);
  if (stored != stored_.end() && stored->second.closed_by_agent) stored_.erase(stored);
  const auto entry = queues_.find(fd);
  if (entry != queues_.end() && entry->second.hint().closed_by_agent()) queues_.erase(entry);
}

}  // namespace mvx
