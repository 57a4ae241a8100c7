#ifndef MVX_FOLLOWER_MEMORY_FILE_FETCHER_H_
#define MVX_FOLLOWER_MEMORY_FILE_FETCHER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "follower/memory/file_cache.h"
#include "monitor/memory/file_table.h"
#include "proto/wire.pb.h"

namespace mvx {

// Gets the files that the leader maps: from the event itself, the cache or else the leader.
class FileFetcher {
 public:
  // `request` asks the leader for the file with a hash.
  FileFetcher(FileTable& files, FileCache& cache, std::function<void(const std::string&)> request)
      : files_(files), cache_(cache), request_(std::move(request)) {}

  // For a fiber, which may have to wait.
  absl::StatusOr<std::shared_ptr<const MappedFile>> Fetch(const wire::File& file);

  bool Awaits(const std::string& sha256) const { return requested_.contains(sha256); }
  // The requests, or their answers, may have been lost.
  void RequestAgain() const {
    for (const auto& [sha256, name] : requested_) request_(sha256);
  }
  // Takes the leader's answer, which must be awaited.
  absl::Status Store(const wire::FileContent& file);

 private:
  FileTable& files_;
  FileCache& cache_;
  const std::function<void(const std::string&)> request_;
  // The name of each file that has been asked for, by its hash.
  std::map<std::string, std::string> requested_;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_MEMORY_FILE_FETCHER_H_
