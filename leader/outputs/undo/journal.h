// Files that the program has opened itself are written at once, so that every reader sees what it
// would natively. The journal keeps what it takes to undo those writes until they are verified.
//
// Writes are numbered as they begin, and a number is taken only after the call's entry has been
// published. So if the counter stood at N before a pass over the rings, then the batch that is open
// after the pass covers all writes below N. An output leaves only with such a batch, and so no
// write that it has acknowledged is ever undone.

#ifndef MVX_LEADER_OUTPUTS_UNDO_JOURNAL_H_
#define MVX_LEADER_OUTPUTS_UNDO_JOURNAL_H_

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernel/marshal/remote.h"
#include "leader/outputs/file_facts.h"
#include "leader/outputs/undo/file_write.h"
#include "proto/report.pb.h"

namespace mvx {

// It must outlive what Track returns.
class Journal {
 public:
  // The most that it holds, and the most old bytes of one write. Beyond these, writes have to wait.
  static constexpr size_t kLimit = size_t{64} << 20;
  static constexpr size_t kWriteLimit = size_t{4} << 20;

  using TrackedFile = std::shared_ptr<const UniqueFd>;

  explicit Journal(RunPage& run) : run_(run) {}

  // Writes to the file behind the monitor's descriptor can be noted while the result lives. Null if
  // the descriptor is not for writing, if they could not be undone, or if the monitor has no
  // descriptor to spare.
  TrackedFile Track(int duplicate);

  // These note a write whose entry is published, and which is about to be made.

  // Null if it could not be undone, so that it has to wait for the followers.
  std::shared_ptr<FileWrite> NoteOwn(const TrackedFile& file, RemoteCall& call, int duplicate,
                                     std::string_view entry);
  // After that wait. Null if the file has no writes here that it could be mixed up with.
  std::shared_ptr<FileWrite> NoteWaited(RemoteCall& call, int duplicate, std::string_view entry);
  // `note` is the record of an agent, which the program may have forged. `file` is the one that its
  // descriptor may write to, if any, and `least` what covered() was when its entry was found. Empty
  // if no agent would have written the record.
  std::optional<std::shared_ptr<FileWrite>> NoteAgents(const TrackedFile& file,
                                                       std::string_view note,
                                                       std::string_view entry, uint64_t least = 0);
  void OnResult(FileWrite& write, int64_t result) const;

  // The number of the next write. The program can write to the counter, so this mends that.
  uint64_t next_number() const;
  // No write whose entry has yet to be found has a lower number.
  uint64_t covered() const { return cuts_.empty() ? first_unverified_ : cuts_.back().number; }
  // The writes below `number` are verified once `batch` is.
  void Cover(uint64_t number, uint64_t batch);
  // Forgets the writes that `verified` covers.
  void Release(uint64_t verified);
  // Says which files have others, and if `undoes` is set undoes those. The program must have ended.
  // The removed bytes go to `folder`, or to a temporary one if that is empty.
  std::vector<wire::UnverifiedFile> Conclude(uint64_t verified, bool undoes,
                                             const std::string& folder = "");
  // A link in /proc to the file that the write with this entry has gone to, or nothing.
  std::string LinkToFileOf(std::string_view entry) const;
  // What a file now holds where the write with this entry has put `size` bytes after its first
  // `skip`. Empty if there is no such write.
  std::string ReadBack(std::string_view entry, uint64_t skip, size_t size) const;

 private:
  struct Cut {
    uint64_t number = 0;
    uint64_t batch = 0;
  };

  TrackedFile Find(FileId id) const;
  std::optional<UndoNote> Locate(const RemoteCall& call, int duplicate, bool appends);
  std::shared_ptr<FileWrite> Add(FileWrite write, uint64_t least);

  RunPage& run_;
  absl::flat_hash_map<FileId, std::weak_ptr<const UniqueFd>> files_;
  // As they were noted, which is nearly by number.
  std::deque<std::shared_ptr<FileWrite>> writes_;
  size_t size_ = 0;
  std::deque<Cut> cuts_;
  uint64_t first_unverified_ = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_UNDO_JOURNAL_H_
