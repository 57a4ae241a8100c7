#ifndef MVX_OPS_RECORDINGS_PLAYBACK_H_
#define MVX_OPS_RECORDINGS_PLAYBACK_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "monitor/explain/core_file.h"
#include "proto/recording/reader.h"
#include "proto/transport/channel.h"
#include "proto/wire.pb.h"

namespace mvx {

// The "file" transport: plays a recorded leader to one follower. Each message that it delivers
// answers one from the follower, so it has no thread and calls back from within Start and Send.
class Playback : public Channel {
 public:
  struct Progress {
    uint64_t batches_verified = 0;
    // The follower has waited in vain for something that is not in the recording.
    bool stalled = false;
    // The follower has been sent the last batch.
    bool exhausted = false;
    // The follower has reached the event at which it was to stop.
    bool stopped = false;
    // What became of the core, once the follower has been asked for it.
    std::optional<absl::Status> core;
  };
  struct CoreWish {
    // Null if no core is wanted.
    CoreFile* file = nullptr;
    // The number of the event, or 0 for a divergence.
    uint64_t at = 0;
  };

  // `reader` stands at its first batch. It and `progress` must outlive the channel.
  Playback(recording::Reader& reader, wire::Hello hello, CoreWish core, Progress& progress);

  void Start(Receiver receiver) override;
  void Send(Message message) override;
  size_t Backlog() const override { return 0; }
  void Close(absl::Duration /*patience*/) override { closed_ = true; }
  std::string_view transport() const override { return "file"; }

 private:
  struct SentBatch {
    uint64_t size = 0;
    uint64_t cpu_ms = 0;
  };

  absl::Status Answer(const wire::FollowerMessage& message);
  void FetchCore(const wire::FollowerMessage& message);
  void SayGoodbye();
  absl::Status OnVerdict(uint64_t verified);
  // Sends batches until one has to wait for a verdict, as it did in the run, or more than `window`
  // bytes are unverified.
  absl::Status Feed(uint64_t window);

  recording::Reader& reader_;
  wire::Hello hello_;
  CoreWish core_;
  Progress& progress_;
  uint64_t pieces_taken_ = 0;
  Receiver receiver_;
  bool closed_ = false;
  // The batch that has been read but not yet sent.
  std::optional<wire::LeaderMessage> next_;
  std::deque<SentBatch> unverified_;
  SentBatch unverified_total_;
  // Heartbeats since the last progress. Unlike a clock, they stop while the replay is suspended.
  uint64_t idle_beats_ = 0;
  // The last batch whose verdict is no longer waited for, and how often that has been raised since
  // the last progress.
  uint64_t excused_ = 0;
  int excuses_ = 0;
};

}  // namespace mvx

#endif  // MVX_OPS_RECORDINGS_PLAYBACK_H_
