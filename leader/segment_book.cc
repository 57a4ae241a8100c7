#include "leader/segment_book.h"

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "kernel/proc.h"
#include "shm/names.h"

namespace mvx {

SegmentBook::SegmentBook(const RunOptions& options)
    : options_(options), folder_(ReadLink("/proc/self/cwd")) {}

std::shared_ptr<LeaderSource> SegmentBook::Open(Identity identity,
                                                const std::vector<std::string>& names,
                                                wire::ShmMapping& mapping) {
  std::erase_if(entries_, [&](const auto& entry) {
    if (entry.second.source.expired()) mapping.add_forgotten(entry.second.id);
    return entry.second.source.expired();
  });
  Entry& entry = entries_[identity];
  std::shared_ptr<LeaderSource> source = entry.source.lock();
  if (source == nullptr) {
    source = std::make_shared<LeaderSource>();
    source->id = ++last_id_;
    source->internal = MatchesAny(options_.shm_internal, names);
    entry = {source->id, source};
    LogInfo(absl::StrCat(Escape(names.front()), " is an ",
                         source->internal ? "internal" : "external", " shared segment."));
  }
  mapping.set_segment(source->id);
  mapping.set_internal(source->internal);
  return source;
}

}  // namespace mvx
