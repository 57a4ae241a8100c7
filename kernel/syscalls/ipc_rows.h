// System V and POSIX message queues, semaphores and segments.

#ifndef MVX_KERNEL_SYSCALLS_IPC_ROWS_H_
#define MVX_KERNEL_SYSCALLS_IPC_ROWS_H_

#include <fcntl.h>
#include <sys/ipc.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

constexpr Syscall Semctl(uint32_t command, const char* label, Arg semaphore,
                         Arg argument = Unused()) {
  return Syscall(SYS_semctl, "semctl")
      .With(kHarmlessAlone)
      .When(2, command, label)
      .Args(Int(), semaphore, Int(), argument);
}

constexpr Syscall Msgctl(uint32_t command, const char* label, Arg argument = Unused()) {
  return Syscall(SYS_msgctl, "msgctl")
      .With(kHarmlessAlone)
      .When(1, command, label)
      .Args(Int(), Int(), argument);
}

constexpr Syscall Shmctl(uint32_t command, const char* label, Arg argument = Unused()) {
  return Syscall(SYS_shmctl, "shmctl")
      .With(kHarmlessAlone)
      .When(1, command, label)
      .Args(Int(), Int(), argument);
}

// What IPC_SET reads of an ipc_perm.
inline constexpr Field kIpcOwner = Member(4, 8);
inline constexpr Field kIpcMode = Member(20, 2);

inline constexpr Shape kSemaphoreSet = Struct(104, kIpcOwner, kIpcMode);
inline constexpr Shape kMessageQueue =
    Struct(120, kIpcOwner, kIpcMode, Member(offsetof(msqid_ds, msg_qbytes), 8));
inline constexpr Shape kSegment = Struct(112, kIpcOwner, kIpcMode);
inline constexpr Arg kSemaphoreOperations = In(Bytes(6)).Count(2).UnlessNegative();

// As many values as a set can have by default.
inline constexpr Shape kAllSemaphores = Bytes(2 * 32000);

inline constexpr Syscall kIpcRows[] = {
    Syscall(SYS_semget, "semget").Args(Int(), Int(), Flags()),
    Syscall(SYS_semop, "semop").Args(Int(), kSemaphoreOperations, Int()).MayBlock(),
    Syscall(SYS_semtimedop, "semtimedop")
        .Args(Int(), kSemaphoreOperations, Int(), In(shape::kTimespec))
        .MayBlock()
        .Timeout(3, Syscall::kTimespec),
    Semctl(IPC_RMID, "IPC_RMID", Unused()),
    Semctl(IPC_SET, "IPC_SET", Unused(), In(kSemaphoreSet)),
    Semctl(IPC_STAT, "IPC_STAT", Unused(), Out(kSemaphoreSet)),
    Semctl(SEM_STAT, "SEM_STAT", Unused(), Out(kSemaphoreSet)),
    Semctl(SEM_STAT_ANY, "SEM_STAT_ANY", Unused(), Out(kSemaphoreSet)),
    Semctl(IPC_INFO, "IPC_INFO", Unused(), Out(Bytes(40))),
    Semctl(SEM_INFO, "SEM_INFO", Unused(), Out(Bytes(40))),
    Semctl(GETVAL, "GETVAL", Int()),
    Semctl(SETVAL, "SETVAL", Int(), Int()),
    Semctl(GETPID, "GETPID", Int()),
    Semctl(GETNCNT, "GETNCNT", Int()),
    Semctl(GETZCNT, "GETZCNT", Int()),
    Semctl(GETALL, "GETALL", Unused(), Out(kAllSemaphores))
        .BoundedBy(Bound::kSemaphoreSet)
        .Revised(),
    Semctl(SETALL, "SETALL", Unused(), In(kAllSemaphores))
        .BoundedBy(Bound::kSemaphoreSet)
        .Revised(),

    Syscall(SYS_msgget, "msgget").Args(Int(), Flags()),
    Syscall(SYS_msgsnd, "msgsnd")
        .Args(Int(), In().Count(2).UnlessNegative().AfterHeader(8), Long(), Flags())
        .MayBlock(),
    Syscall(SYS_msgrcv, "msgrcv")
        .Args(Int(), Out().Count(2).AfterHeader(8).UpToResult(), Long(), Long(), Flags())
        .MayBlock(),
    Msgctl(IPC_RMID, "IPC_RMID"),
    Msgctl(IPC_SET, "IPC_SET", In(kMessageQueue)),
    Msgctl(IPC_STAT, "IPC_STAT", Out(kMessageQueue)),
    Msgctl(MSG_STAT, "MSG_STAT", Out(kMessageQueue)),
    Msgctl(MSG_STAT_ANY, "MSG_STAT_ANY", Out(kMessageQueue)),
    Msgctl(IPC_INFO, "IPC_INFO", Out(Bytes(32))),
    Msgctl(MSG_INFO, "MSG_INFO", Out(Bytes(32))),

    Syscall(SYS_shmget, "shmget").Args(Int(), Long(), Flags()),
    Syscall(SYS_shmat, "shmat")
        .OnMemory(MemoryUse::kAttach)
        .Args(Int(), Address(), Flags())
        .HandledAs(Handling::kMap),
    Syscall(SYS_shmdt, "shmdt")
        .OnMemory(MemoryUse::kDetach)
        .With(kHarmlessAlone)
        .Args(Address())
        .HandledAs(Handling::kChangeMapping),
    Shmctl(IPC_RMID, "IPC_RMID"),
    Shmctl(IPC_SET, "IPC_SET", In(kSegment)),
    Shmctl(IPC_STAT, "IPC_STAT", Out(kSegment)),
    Shmctl(SHM_STAT, "SHM_STAT", Out(kSegment)),
    Shmctl(SHM_STAT_ANY, "SHM_STAT_ANY", Out(kSegment)),
    Shmctl(IPC_INFO, "IPC_INFO", Out(Bytes(72))),
    Shmctl(SHM_INFO, "SHM_INFO", Out(Bytes(48))),
    Shmctl(SHM_LOCK, "SHM_LOCK"),
    Shmctl(SHM_UNLOCK, "SHM_UNLOCK"),

    // Creating a queue reads the two limits of an mq_attr, and changing one reads only the flags.
    Syscall(SYS_mq_open, "mq_open")
        .WhenMasked(1, O_CREAT, O_CREAT, "O_CREAT")
        .Args(String(), Flags(), Flags(), In(Struct(64, Member(8, 16)))),
    Syscall(SYS_mq_open, "mq_open").Args(String(), Flags(), Unused(), Unused()),
    Syscall(SYS_mq_getsetattr, "mq_getsetattr")
        .Args(Fd(), In(Struct(64, Member(0, 8))), Out(Bytes(64))),
    Syscall(SYS_mq_unlink, "mq_unlink").Args(String()),
    Syscall(SYS_mq_timedsend, "mq_timedsend")
        .Args(Fd(), In().Count(2).UnlessNegative(), Long(), Int(), In(shape::kTimespec))
        .MayBlock(),
    Syscall(SYS_mq_timedreceive, "mq_timedreceive")
        .Args(Fd(), Out().Count(2).UpToResult(), Long(), Out(shape::kInt), In(shape::kTimespec))
        .MayBlock(),
    Syscall(SYS_mq_notify, "mq_notify")
        .Args(Fd(), In(shape::kSigevent))
        .Does(Effect::kNotifies)
        .Note("SIGEV_THREAD is refused with ENOSYS: glibc sends itself a code address through the "
              "kernel."),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_IPC_ROWS_H_
