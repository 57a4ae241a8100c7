// One thread, and its process, in a snapshot. All of these are for a fiber that is not the task's,
// while the task rests or has not begun.

#ifndef MVX_FOLLOWER_CLONE_THREADS_H_
#define MVX_FOLLOWER_CLONE_THREADS_H_

#include "absl/status/statusor.h"
#include "follower/task/task.h"
#include "proto/snapshot.pb.h"

namespace mvx {

absl::Status SaveThread(FollowerTask& task, snapshot::Thread& saved);
// The signal actions and limits of the task's process.
void SaveProcess(FollowerTask& task, snapshot::Process& saved);
// After calls that the monitor has made in the thread: stops it as its `phase` expects.
void ReturnToStop(FollowerTask& task, Phase phase);

// The task has its slot, and the memory is complete. Returns the position to begin at.
absl::StatusOr<Position> RestoreThread(FollowerTask& task, const snapshot::Thread& saved);
absl::Status RestoreProcess(FollowerTask& task, const snapshot::Process& saved);
Task::Memento MementoOf(const snapshot::Thread& saved);

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_THREADS_H_
