// Moving data through descriptors of any kind.

#ifndef MVX_KERNEL_SYSCALLS_IO_ROWS_H_
#define MVX_KERNEL_SYSCALLS_IO_ROWS_H_

#include <sys/syscall.h>

#include <cerrno>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

constexpr Syscall Reading(int number, const char* name) {
  return Syscall(number, name)
      .RelaxedFrom(Level::kNonsocketRo, Level::kSocketRo)
      .Receives()
      .Meeting(kMeetsFiles)
      .BlocksOnFd();
}

constexpr Syscall Writing(int number, const char* name) {
  return Syscall(number, name)
      .RelaxedFrom(Level::kNonsocketRw, Level::kSocketRw)
      .Sends()
      .BlocksOnFd();
}

constexpr Syscall Syncing(int number, const char* name) {
  return Syscall(number, name).RelaxedFrom(Level::kNonsocketRw).Meeting(kMeetsFiles).MayBlock();
}

constexpr Syscall WritingWithFlags() {
  return Writing(SYS_pwritev2, "pwritev2")
      .Args(Fd(), Iovec(kIn, 2), Int(), Long(), Unused(), Flags())
      .At(3)
      .With(kOffsetIsOptional)
      .With(kTransfersAll);
}

constexpr Syscall SplicingMemory(Direction direction) {
  return Syscall(SYS_vmsplice, "vmsplice")
      .Args(Fd(), Iovec(direction, 2), Long(), Flags())
      .With(kHarmlessAlone)
      .Does(Effect::kSplicesMemory)
      .MayBlock()
      .Revised();
}

static constexpr Syscall kSpliceFromPipe = SplicingMemory(kOut);

inline constexpr Syscall kIoRows[] = {
    Reading(SYS_read, "read").Args(Fd(), Out().Count(2).UpToResult(), Long()),
    Reading(SYS_pread64, "pread64").Args(Fd(), Out().Count(2).UpToResult(), Long(), Long()).At(3),
    Reading(SYS_readv, "readv").Args(Fd(), Iovec(kOut, 2), Int()),
    // The whole offset fits in its "low" half, so the kernel ignores the high one.
    Reading(SYS_preadv, "preadv").Args(Fd(), Iovec(kOut, 2), Int(), Long(), Unused()).At(3),
    Reading(SYS_preadv2, "preadv2")
        .Args(Fd(), Iovec(kOut, 2), Int(), Long(), Unused(), Flags())
        .At(3),

    Writing(SYS_write, "write")
        .Args(Fd(), In().Count(2).UnlessNegative(), Long())
        .Sends(Payload::kMemory)
        .With(kWritesFiles)
        .With(kTransfersAll),
    Writing(SYS_pwrite64, "pwrite64")
        .Args(Fd(), In().Count(2).UnlessNegative(), Long(), Long())
        .Sends(Payload::kMemory)
        .At(3)
        .With(kWritesFiles),
    Writing(SYS_writev, "writev")
        .Args(Fd(), Iovec(kIn, 2), Int())
        .Sends(Payload::kMemory)
        .With(kWritesFiles)
        .With(kTransfersAll),
    Writing(SYS_pwritev, "pwritev")
        .Args(Fd(), Iovec(kIn, 2), Int(), Long(), Unused())
        .Sends(Payload::kMemory)
        .At(3)
        .With(kWritesFiles),
    WritingWithFlags().When(5, 0, "without flags").Sends(Payload::kMemory),
    WritingWithFlags(),

    Writing(SYS_sendfile, "sendfile")
        .Args(Fd(), Fd(), InOut(shape::kLong).When(Arg::kAlways), Long())
        .Sends(Payload::kFile)
        .From(1),
    Writing(SYS_copy_file_range, "copy_file_range")
        .Args(Fd(), InOut(shape::kLong), Fd(), InOut(shape::kLong), Long(), Flags())
        .On(2),
    // These two can wait for their source too, whatever the destination's mode.
    Writing(SYS_splice, "splice")
        .Args(Fd(), InOut(shape::kLong), Fd(), InOut(shape::kLong), Long(), Flags())
        .On(2)
        .Sends(Payload::kPipe)
        .From(0)
        .MayBlock(),
    Writing(SYS_tee, "tee").Args(Fd(), Fd(), Long(), Flags()).On(1).From(0).MayBlock(),
    SplicingMemory(kIn).Sends().Note(
        "The pipe gets a copy, since pages can change after they were compared."),

    Syscall(SYS_lseek, "lseek")
        .Args(Fd(), Long(), Int())
        .RelaxedFrom(Level::kNonsocketRo, Level::kSocketRo)
        .Meeting(kMeetsFiles),
    FileQuery(SYS_getdents, "getdents").Args(Fd(), Out().Count(2).UpToResult(), Int()),
    FileQuery(SYS_getdents64, "getdents64").Args(Fd(), Out().Count(2).UpToResult(), Int()),
    FileQuery(SYS_readahead, "readahead").Args(Fd(), Long(), Long()),
    FileQuery(SYS_fadvise64, "fadvise64").Args(Fd(), Long(), Long(), Int()),

    Syncing(SYS_fsync, "fsync").Args(Fd()),
    Syncing(SYS_fdatasync, "fdatasync").Args(Fd()),
    Syncing(SYS_sync_file_range, "sync_file_range").Args(Fd(), Long(), Long(), Flags()),
    Syncing(SYS_syncfs, "syncfs").Args(Fd()),
    Syscall(SYS_sync, "sync").MayBlock(),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_IO_ROWS_H_
