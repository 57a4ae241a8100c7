#ifndef MVX_LEADER_LINK_RECORDER_H_
#define MVX_LEADER_LINK_RECORDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "kernel/cpu.h"
#include "leader/report/report.h"
#include "monitor/memory/file_table.h"
#include "proto/recording/writer.h"
#include "proto/wire.pb.h"

namespace mvx {

// Saves what a follower with an empty cache would receive. Trouble ends the recording, with a
// warning, and never the run.
class Recorder {
 public:
  static absl::StatusOr<std::unique_ptr<Recorder>> Create(const std::string& path, uint64_t limit);

  void Begin(const wire::Hello& hello, const CpuModel& cpu);
  // `message` is the batch as it is sent, and `verified` the last batch that the followers have
  // verified.
  void Add(const wire::Batch& batch, const std::string& message, uint64_t verified,
           FileTable& files);
  void End(const Report& report);

 private:
  Recorder(std::string path, recording::Writer writer)
      : path_(std::move(path)), writer_(std::move(writer)) {}

  absl::Status AddFileOf(const wire::Mapping& mapping, FileTable& files);
  void StopUnless(const absl::Status& status);

  const std::string path_;
  // Absent once the recording has ended.
  std::optional<recording::Writer> writer_;
  bool begun_ = false;
  // The hashes of the files that the recording holds.
  std::set<std::string> saved_;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_RECORDER_H_
