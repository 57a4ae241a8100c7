#ifndef MVX_OPS_RECORDINGS_EVENTS_H_
#define MVX_OPS_RECORDINGS_EVENTS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "proto/wire.pb.h"

namespace mvx {

// The records of a chunk, or one empty view for its event. What is damaged is one more empty view.
// A recording's events are numbered in this order, from 1.
std::vector<std::string_view> EventsOf(const wire::Chunk& chunk);

// Puts an event with which no variant agrees before the one with `number`, counted within `batch`.
// Returns how many events the batch had.
uint64_t InsertStop(wire::Batch& batch, uint64_t number);

// Whether a variant can be stopped at that event: the entry to a call.
bool IsCallEntry(const wire::Chunk& chunk, std::string_view record);

}  // namespace mvx

#endif  // MVX_OPS_RECORDINGS_EVENTS_H_
