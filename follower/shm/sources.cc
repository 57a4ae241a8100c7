#include "follower/shm/sources.h"

#include <fcntl.h>

#include <vector>

#include "base/files.h"
#include "base/status.h"

namespace mvx {

namespace {

using SavedSegments = google::protobuf::RepeatedPtrField<snapshot::Segments::Segment>;

absl::Status DamagedSegments() { return absl::DataLossError("the snapshot has damaged segments"); }

// Gives each source its index at its first use.
class SourceSaver {
 public:
  SourceSaver(const SnapshotNames& names, snapshot::State& state) : names_(names), state_(state) {}

  absl::StatusOr<int> IndexOf(const FollowerSource& source) {
    const auto [entry, is_new] = indices_.try_emplace(&source, state_.segment_sources_size());
    if (!is_new) return entry->second;
    snapshot::SegmentSource& saved = *state_.add_segment_sources();
    saved.set_id(source.id);
    if (source.group != nullptr) saved.set_turn_group(names_.turn_group(source.group));
    if (source.file.valid()) {
      MVX_ASSIGN_OR_RETURN(const uint32_t object, names_.object(source.file.get()));
      saved.set_object(object);
    }
    return entry->second;
  }

  absl::Status Save(const SegmentMap& segments, SavedSegments& all) {
    for (const MappedSegment& segment : segments.all()) {
      MVX_ASSIGN_OR_RETURN(const int source,
                           IndexOf(static_cast<FollowerSource&>(*segment.source)));
      snapshot::Segments::Segment& saved = *all.Add();
      saved.set_start(segment.range.start);
      saved.set_end(segment.range.end);
      saved.set_backing(segment.backing);
      saved.set_protection(segment.protection);
      saved.set_source(source);
      saved.set_offset(segment.offset);
      saved.set_may_write(segment.may_write);
      saved.set_exempt(segment.exempt);
      saved.set_attached(segment.attached);
    }
    return absl::OkStatus();
  }

 private:
  const SnapshotNames& names_;
  snapshot::State& state_;
  std::map<const FollowerSource*, int> indices_;
};

absl::Status RestoreMap(const SavedSegments& all,
                        std::span<const std::shared_ptr<FollowerSource>> sources,
                        SegmentMap& segments) {
  constexpr int kMaxSegments = 1 << 16;
  if (all.size() > kMaxSegments) return DamagedSegments();
  uint64_t end = 0;
  for (const snapshot::Segments::Segment& saved : all) {
    if (saved.start() < std::exchange(end, saved.end()) || saved.start() >= end ||
        end > kUserSpaceEnd || saved.source() >= sources.size()) {
      return DamagedSegments();
    }
    segments.Add({{{saved.start(), end}, saved.backing(), saved.protection(), saved.exempt()},
                  sources[saved.source()],
                  saved.offset(),
                  saved.may_write(),
                  saved.attached()});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SaveSegments(const FollowerSources& sources, std::span<SegmentState* const> spaces,
                          const SnapshotNames& names, snapshot::State& state) {
  SourceSaver saver(names, state);
  for (const auto& [key, source] : sources) {
    MVX_ASSIGN_OR_RETURN(const int index, saver.IndexOf(*source));
    state.mutable_segment_sources(index)->set_users(key.second);
  }
  for (int i = 0; i < state.spaces_size(); ++i) {
    if (!spaces[i]->has_value()) continue;
    const Segments& segments = OpenState<Segments>(*spaces[i]);
    snapshot::Segments& saved = *state.mutable_spaces(i)->mutable_segments();
    MVX_RETURN_IF_ERROR(saver.Save(segments.external, *saved.mutable_external()));
    MVX_RETURN_IF_ERROR(saver.Save(segments.internal, *saved.mutable_internal()));
    saved.set_bounds_start(segments.bounds.start);
    saved.set_bounds_end(segments.bounds.end);
    saved.set_version(segments.version);
  }
  return absl::OkStatus();
}

absl::Status RestoreSegments(FollowerSources& sources, std::span<SegmentState* const> spaces,
                             const SnapshotThings& things, const snapshot::State& state) {
  std::vector<std::shared_ptr<FollowerSource>> made;
  for (const snapshot::SegmentSource& saved : state.segment_sources()) {
    FollowerSource& source = *made.emplace_back(std::make_shared<FollowerSource>());
    source.id = saved.id();
    if (saved.has_users()) sources[{saved.id(), saved.users()}] = made.back();
    if (saved.has_turn_group()) {
      if (saved.turn_group() >= things.turn_groups.size()) return DamagedSegments();
      source.group = things.turn_groups[saved.turn_group()];
    }
    if (!saved.has_object()) continue;
    if (saved.object() >= things.objects.size()) return DamagedSegments();
    source.file.Reset(fcntl(things.objects[saved.object()].get(), F_DUPFD_CLOEXEC, 0));
    if (!source.file.valid()) return ErrnoError("cannot make a copy of a shared segment");
  }
  for (int i = 0; i < state.spaces_size(); ++i) {
    if (!state.spaces(i).has_segments()) continue;
    const snapshot::Segments& saved = state.spaces(i).segments();
    Segments& segments = OpenState<Segments>(*spaces[i]);
    MVX_RETURN_IF_ERROR(RestoreMap(saved.external(), made, segments.external));
    MVX_RETURN_IF_ERROR(RestoreMap(saved.internal(), made, segments.internal));
    segments.bounds = {saved.bounds_start(), saved.bounds_end()};
    segments.version = saved.version();
  }
  return absl::OkStatus();
}

}  // namespace mvx
