#ifndef MVX_LEADER_OUTPUTS_KINDS_STREAM_FILE_H_
#define MVX_LEADER_OUTPUTS_KINDS_STREAM_FILE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "leader/outputs/file.h"

namespace mvx {

// What is known of a file before its kind is.
struct FoundFile {
  RunFiles& run;
  FileId id;
  // The monitor's. There is none if the monitor has run out of descriptors, or under Linux 6.1 once
  // a process's main thread has ended.
  UniqueFd duplicate;
};

// A file that calls send to. If it has a queue, this class keeps that invisible: a call that would
// overtake the queue waits for it, and one that observes the file counts it in.
//
// A kind of file gets queues by overriding MakeSink.
class StreamFile : public File {
 public:
  StreamFile(FoundFile found, bool outside);

  uint64_t SendLimit(const FileCall& call) const override;
  std::shared_ptr<Queue> FindQueue() const override { return run_.outbox.Find(key_); }
  std::shared_ptr<Queue> OpenQueue() override;
  std::optional<int64_t> SendInside(const FileCall& call) override;
  std::optional<int64_t> BeforeCall(const FileCall& call) override;
  int64_t AfterCall(const FileCall& call, int64_t result) override;

 protected:
  int duplicate() const { return duplicate_.get(); }
  // Says that sends to the file may be held, if the run and the descriptor's mode allow that.
  void AllowQueue();
  // Another descriptor for the file, which shares no mode with the program's and never blocks.
  UniqueFd Reopen() const;

  // Null if the file cannot have a queue now.
  virtual std::unique_ptr<Sink> MakeSink() { return nullptr; }
  // Whether this descriptor's sends may go to the queue that the file has.
  virtual bool Joins(Queue& /*queue*/) { return true; }
  // More than the file takes in one call that does not wait, as a rule; or kNoSendLimit.
  virtual uint64_t MostAtOnce() const { return kNoSendLimit; }
  // How many milliseconds a blocking send may wait, or -1.
  virtual int64_t SendPatience() const { return -1; }

  RunFiles& run_;
  const FileId id_;
  // Descriptors with the same key share a queue.
  FileId key_ = id_;
  // As F_GETFL returns them. Without a duplicate, the file counts as read-only.
  int flags_ = 0;

 private:
  std::optional<int64_t> LetQueueDrain(const FileCall& call, Queue& queue);

  UniqueFd duplicate_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_KINDS_STREAM_FILE_H_
