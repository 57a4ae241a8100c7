// What both monitors do when a program's calls change its segments. All of it is for the fiber of a
// task that is stopped and has the turn.

#ifndef MVX_MONITOR_SHM_MAPPINGS_H_
#define MVX_MONITOR_SHM_MAPPINGS_H_

#include <cstdint>
#include <optional>

#include "kernel/memory_calls.h"
#include "monitor/shm/memory.h"

namespace mvx {

// A free place within `room`, for a backing of `size` bytes.
std::optional<uint64_t> PlaceBacking(Task& task, Range room, uint64_t size);

// The program has got an inaccessible range for `segment`, and its backing is in place.
void AddExternalSegment(SegmentMemory& memory, const MappedSegment& segment);

// The program's memory in `range` is gone, or has been replaced.
void ForgetSegments(SegmentMemory& memory, Range range);

// The same for all that a call has unmapped or replaced, which has succeeded with `result`.
void ForgetAfterCall(SegmentMemory& memory, const MemoryCall& call, uint64_t result);

// The part of a segment that mremap takes as its source, if there is one.
std::optional<MappedSegment> RemappedSegment(const SegmentMap& segments, const MemoryCall& call);

// Whether the call is one that both monitors make with ChangeSegments, in place of the program.
bool ChangesSegments(const Segments& segments, const MemoryCall& call);

// Makes a normalized mprotect, MADV_REMOVE or shmdt, and returns the result.
int64_t ChangeSegments(SegmentMemory& memory, const MemoryCall& call);

}  // namespace mvx

#endif  // MVX_MONITOR_SHM_MAPPINGS_H_
