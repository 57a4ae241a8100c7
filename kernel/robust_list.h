#ifndef MVX_KERNEL_ROBUST_LIST_H_
#define MVX_KERNEL_ROBUST_LIST_H_

#include <sys/types.h>

#include <cstdint>

namespace mvx {

// Does to the robust mutexes of a dying thread what the kernel would, but for the thread id `owner`
// that the program knows: marks those that it holds as abandoned. `tid` is any live thread in that
// address space, and `head` what the dying one gave set_robust_list.
void AbandonRobustMutexes(pid_t tid, uint64_t head, uint32_t owner);

}  // namespace mvx

#endif  // MVX_KERNEL_ROBUST_LIST_H_
