// A snapshot has only what was both mapped and in the file when it was taken. These add more.

#ifndef MVX_LEADER_MEMORY_SNAPSHOT_GROWTH_H_
#define MVX_LEADER_MEMORY_SNAPSHOT_GROWTH_H_

#include <cstdint>
#include <optional>

#include "leader/memory/mappings.h"

namespace mvx {

// An mremap has returned `address`. If it has made a snapshot longer, this maps more of the file.
void ExtendRemappedSnapshot(const Mapper& mapper, Task& task, ProgramMemory& memory,
                            const MemoryCall& call, uint64_t address, wire::Result& result);

// The thread has touched `address`, beyond the end of what is mapped there. If that is a snapshot
// whose file has since grown so far, this maps the rest and describes it for followers. It does not
// if the file has gained bytes within the snapshot's last page.
std::optional<wire::Mapping> ExtendSnapshotAt(const Mapper& mapper, Task& task,
                                              ProgramMemory& memory, uint64_t address);

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_SNAPSHOT_GROWTH_H_
