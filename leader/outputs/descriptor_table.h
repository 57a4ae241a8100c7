#ifndef MVX_LEADER_OUTPUTS_DESCRIPTOR_TABLE_H_
#define MVX_LEADER_OUTPUTS_DESCRIPTOR_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string_view>

#include "leader/outputs/file.h"
#include "leader/outputs/hints.h"
#include "leader/outputs/run_outputs.h"

namespace mvx {

// What the monitor knows of the descriptors of one address space: which have a queue, which
// lead to files in the journal, which are epoll sets, and what the agent has been told. It must end
// before `page` does.
class DescriptorTable : public std::enable_shared_from_this<DescriptorTable> {
 public:
  DescriptorTable(RunOutputs& run, ProcessPage& page);
  ~DescriptorTable();

  // The table of the process `child`, which has just got a copy of each descriptor.
  std::shared_ptr<DescriptorTable> Fork(pid_t child, ProcessPage& page);
  // Learns what the new program of thread `tid` has inherited.
  void OnExec(pid_t tid);

  // Whether the thread in `slot` has these descriptors, and so may use their hints and queues. A
  // thread that shares the memory need not.
  bool Serves(uint32_t slot) const { return !strangers_.contains(slot); }
  void SetServes(uint32_t slot, bool serves);

  // Makes the agent ask the monitor again about every descriptor.
  void ForgetHints() { hints_.Forget(); }

  // For a call that has stopped in the monitor, in this order.

  // Finds out what the call's descriptor leads to, and tells the agent.
  std::unique_ptr<File> Inspect(const FileCall& call);
  // Whether any regular file has yet to get what was written to it.
  bool HoldsFileOutput();
  // Whether the call may look at a regular file that has yet to get what was written to it, other
  // than through that descriptor.
  bool MayReadHeldOutput(const FileCall& call);
  // Queues the call, and returns its result. Empty if the call has to be made for real.
  std::optional<int64_t> Hold(const FileCall& call, File& file);
  // After a first reply has been held: opens queues for the other connections that are about to get
  // one, which saves a stop for each. `on_open` gets their numbers and the monitor's duplicates.
  void OpenQueuesAhead(const FileCall& call, absl::FunctionRef<void(int, int)> on_open);
  bool HasQueue(int fd) const { return queues_.contains(fd); }
  // Notes a write to a stored file in the journal, once its `entry` is published. Null if the write
  // could not be undone, and so has to wait for the followers.
  std::shared_ptr<FileWrite> NoteWrite(const FileCall& call, std::string_view entry);
  // The same after that wait.
  std::shared_ptr<FileWrite> NoteWaitedWrite(const FileCall& call, std::string_view entry);
  void NoteExemptWrite(const FileCall& call, const File& file);
  // Notes the pipes and sockets that lead outside from this call on. Call it before waiting for the
  // followers, since that wait then covers all that was written to them.
  void NoteEscapes(const FileCall& call, const File& file);
  // Prepares for the row's effect, while the thread still has the turn.
  void BeforeCall(const FileCall& call);
  // Learns from the effect of a call that has succeeded.
  void AfterCall(const FileCall& call, const File& file, int64_t result);

  // Whether a Unix datagram of the process waits for its receiver. Natively the sender would still
  // be waiting too, and the receiver may ask for its id.
  bool OwesDatagrams() const;
  // The thread in `slot` has made a call with kChangesSender.
  void OnSenderChanged(uint32_t slot);

  // For the records of an agent, which the program may have forged.

  // Queues what the agent in `slot` has held. `file_data` came just before the record. False if the
  // record is not one that the agent would write.
  bool OnHeldRecord(uint32_t slot, std::string_view record, std::string_view file_data);
  // As Journal::NoteAgents.
  std::optional<std::shared_ptr<FileWrite>> OnUndoNote(std::string_view note,
                                                       std::string_view entry, uint64_t least);
  // The agent has closed a descriptor, which may have had a queue or been in the journal.
  void OnCloseRecord(std::string_view record);

 private:
  friend class RunOutputs;

  struct KnownSender {
    Sender sender;
    bool is_stale = false;
  };
  struct StoredFile {
    StoredFile(Hints& hints, int fd) : grant(hints, fd) {}

    WriteGrant grant;
    Journal::TrackedFile file;
    bool closed_by_agent = false;
  };

  bool Serves(const FileCall& call) const { return Serves(call.thread.slot_index()); }
  std::unique_ptr<File> Identify(const FileCall& call);
  void SetHint(const FileCall& call, const FileFacts& facts);
  void DropStaleQueue(const FileCall& call, const File& file);
  void EndQueue(CallingThread& thread, int fd);
  void Release(CallingThread& thread, uint32_t first, uint32_t last);
  void PrepareClose(CallingThread& thread, int fd, const Queue& queue);
  void LetAgentClose(int fd, const Queue& queue);
  void KeepClosesFromAgent();
  void ForgetClosed(int fd);
  void Grant(const FileCall& call, int duplicate, Journal::TrackedFile tracked);
  void RevokeGrants();
  void SharePositions();
  void NoteTwinsIn(pid_t pid);
  void NoteInsidePair(const FileCall& call, uint64_t address);

  // These are in holding.cc.
  bool HasConnection() const;
  QueueReference* OpenQueue(const FileCall& call, File& file);
  bool EndIdleQueue(uint32_t slot);
  const Sender* SenderOf(CallingThread& thread);
  Messages PrepareMessages(const FileCall& call, Sink& sink);
  bool IsVouchedFor(Queue& queue, const Message& datagram, Sink::Trial trial);
  std::optional<int64_t> TakeMessages(const FileCall& call, const std::shared_ptr<Queue>& queue,
                                      size_t room);
  void LearnFromOwnSend(const FileCall& call, const File& file, int64_t result);

  RunOutputs& run_;
  Hints hints_;
  std::map<int, QueueReference> queues_;
  // Where EndIdleQueue looks next.
  int next_to_end_ = 0;
  std::map<int, StoredFile> stored_;
  // The descriptors whose positions no other process can move.
  std::set<int> unshared_;
  // By slot, for the threads that have sent where it matters who does.
  std::map<uint32_t, KnownSender> senders_;
  std::set<int> epolls_;
  // Descriptors that may have a twin, made by dup or fork. A stale entry costs one wait.
  std::set<int> twins_;
  // The slots of the threads that the table does not serve.
  std::set<uint32_t> strangers_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_DESCRIPTOR_TABLE_H_
