// Reads of /proc/PID/maps, in which each follower has to find its own addresses.
//
// A read can end in the middle of an address. So the file is replaced by a snapshot at its first
// read, where the monitor can look at what lies around any part.

#ifndef MVX_LEADER_MEMORY_MAPS_FILE_H_
#define MVX_LEADER_MEMORY_MAPS_FILE_H_

#include <cstdint>

#include "kernel/syscalls/table.h"
#include "proto/wire.pb.h"

namespace mvx {

class Task;

void ReplaceMapsWithSnapshot(Task& task, int fd);
void ReplaceAuxvWithSnapshot(Task& task, int fd);

// These list the addresses in the `size` bytes that `call` has just read from a snapshot.
void ListTextAddresses(Task& task, const Call& call, uint64_t size, wire::Result& result);
void ListWordAddresses(Task& task, const Call& call, uint64_t size, wire::Result& result);

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_MAPS_FILE_H_
