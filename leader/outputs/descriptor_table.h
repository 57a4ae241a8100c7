// The leader's calls that send, or that touch a connection for which sends are held.

#ifndef MVX_LEADER_OUTPUTS_DESCRIPTOR_TABLE_H_
#define MVX_LEADER_OUTPUTS_DESCRIPTOR_TABLE_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "kernel/marshal/remote.h"
#include "leader/outputs/boundary.h"

namespace mvx {

class LeaderTask;

// Queues a send, or a shutdown behind sends, and returns the call's result. Empty if the call has
// to be made for real.
std::optional<int64_t> TryToHold(LeaderTask& task, RemoteCall& call, Descriptor& descriptor);

// Queues what the agent has held. `file_data` came just before the record. False if the record is
// not one that the agent would write.
bool HoldRecord(LeaderTask& task, std::string_view record, std::string_view file_data);

// Leaves the `close` of a descriptor that has a queue to the agent, if that is simple enough.
void LetAgentClose(LeaderTask& task, uint32_t fd);
// The agent has closed a descriptor, which may have had a queue.
void NoteCloseRecord(LeaderTask& task, std::string_view record);
// Ends the queue of `fd` if that number is now `descriptor`, which leads elsewhere.
void DropStaleQueue(LeaderTask& task, int fd, const Descriptor& descriptor);

// The program has a new epoll set, or a new duplicate.
void NoteEpoll(LeaderTask& task, int fd);
void NoteDuplicate(LeaderTask& task, int original, int duplicate);
// The process `child` has got a copy of each descriptor.
void NoteFork(LeaderTask& parent, pid_t child);
// A new program has inherited descriptors.
void NoteExec(LeaderTask& task);

// Before a real call that must not overtake held sends: waits until they have left. Returns the
// call's result if it cannot wait, or if it has to report their failure.
std::optional<int64_t> LetHeldSendsLeave(LeaderTask& task, const Call& call, int fd,
                                         const Descriptor& descriptor);

// The result of a receive, with the error that a held send took from the socket.
int64_t WithHeldError(LeaderTask& task, const Descriptor& descriptor, int64_t result);

// Before descriptors `first` to `last` are closed.
void ReleaseQueues(LeaderTask& task, uint32_t first, uint32_t last);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_DESCRIPTOR_TABLE_H_
