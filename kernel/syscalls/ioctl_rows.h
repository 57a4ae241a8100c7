// The requests of ioctl. The size that a request's number encodes is often wrong, so each row gives
// what the kernel really touches.

#ifndef MVX_KERNEL_SYSCALLS_IOCTL_ROWS_H_
#define MVX_KERNEL_SYSCALLS_IOCTL_ROWS_H_

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/if_tun.h>
#include <linux/kd.h>
#include <linux/nsfs.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <linux/vt.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

constexpr Syscall Ioctl(uint32_t request, const char* label, Arg argument = Unused()) {
  return Syscall(SYS_ioctl, "ioctl")
      .With(kHarmlessAlone)
      .UnknownCommandsFail(ENOTTY)
      .When(1, request, label)
      .Args(Fd(), Flags(), argument);
}

constexpr Syscall IoctlQuery(uint32_t request, const char* label, Arg argument) {
  return Ioctl(request, label, argument).RelaxedFrom(Level::kNonsocketRo, Level::kSocketRo);
}

constexpr Syscall CountingUnsent(uint32_t request, const char* label) {
  return IoctlQuery(request, label, Out(shape::kInt))
      .Does(Effect::kCountsUnsent)
      .Meeting(kMeetsAll);
}

// A request that changes how a terminal treats later output, or waits for the earlier.
constexpr Syscall AfterOutput(uint32_t request, const char* label, Arg argument) {
  return Ioctl(request, label, argument).Does(Effect::kSetsEncoding);
}

inline constexpr char kSizeInArgument[] =
    "Its argument carries its own size; many file systems lack it.";

inline constexpr Syscall kFileIoctlRows[] = {
    IoctlQuery(FIONREAD, "FIONREAD", Out(shape::kInt)).Meeting(kMeetsFiles),
    Ioctl(FIONBIO, "FIONBIO", In(shape::kInt))
        .RelaxedFrom(Level::kNonsocketRw, Level::kSocketRw)
        .Does(Effect::kSetsMode),
    Ioctl(FIOCLEX, "FIOCLEX").RelaxedFrom(Level::kNonsocketRw, Level::kSocketRw),
    Ioctl(FIONCLEX, "FIONCLEX").RelaxedFrom(Level::kNonsocketRw, Level::kSocketRw),
    Ioctl(FIOASYNC, "FIOASYNC", In(shape::kInt)),
    IoctlQuery(FIOQSIZE, "FIOQSIZE", Out(shape::kLong)).Meeting(kMeetsFiles),
    IoctlQuery(FIGETBSZ, "FIGETBSZ", Out(shape::kInt)),
    IoctlQuery(FIBMAP, "FIBMAP", InOut(shape::kInt)),
    Ioctl(FICLONE, "FICLONE", Fd()),
    Ioctl(FICLONERANGE, "FICLONERANGE", In(Bytes(32))),
    IoctlQuery(FS_IOC_GETFLAGS, "FS_IOC_GETFLAGS", Out(shape::kInt)),
    Ioctl(FS_IOC_SETFLAGS, "FS_IOC_SETFLAGS", In(shape::kInt)),
    IoctlQuery(FS_IOC_GETVERSION, "FS_IOC_GETVERSION", Out(shape::kInt)),
    IoctlQuery(FS_IOC_FSGETXATTR, "FS_IOC_FSGETXATTR", Out(Bytes(28))),
    Ioctl(FS_IOC_FSSETXATTR, "FS_IOC_FSSETXATTR", In(Struct(28, Member(0, 8), Member(12, 8)))),
    Ioctl(FS_IOC_FIEMAP, "FS_IOC_FIEMAP").RefusedSilently(EOPNOTSUPP, kSizeInArgument),
    Ioctl(FIDEDUPERANGE, "FIDEDUPERANGE").RefusedSilently(EOPNOTSUPP, kSizeInArgument),
};

inline constexpr Shape kTermios = Bytes(36);
inline constexpr Shape kTermios2 = Bytes(44);
inline constexpr Shape kTermio = Struct(18, Member(0, 17));

inline constexpr Syscall kTerminalIoctlRows[] = {
    IoctlQuery(TCGETS, "TCGETS", Out(kTermios)),
    AfterOutput(TCSETS, "TCSETS", In(kTermios)),
    AfterOutput(TCSETSW, "TCSETSW", In(kTermios)).MayBlock(),
    AfterOutput(TCSETSF, "TCSETSF", In(kTermios)).MayBlock(),
    IoctlQuery(TCGETS2, "TCGETS2", Out(kTermios2)),
    AfterOutput(TCSETS2, "TCSETS2", In(kTermios2)),
    AfterOutput(TCSETSW2, "TCSETSW2", In(kTermios2)).MayBlock(),
    AfterOutput(TCSETSF2, "TCSETSF2", In(kTermios2)).MayBlock(),
    IoctlQuery(TCGETA, "TCGETA", Out(kTermio)),
    AfterOutput(TCSETA, "TCSETA", In(kTermio)),
    AfterOutput(TCSETAW, "TCSETAW", In(kTermio)).MayBlock(),
    AfterOutput(TCSETAF, "TCSETAF", In(kTermio)).MayBlock(),
    IoctlQuery(TIOCGLCKTRMIOS, "TIOCGLCKTRMIOS", Out(kTermios)),
    IoctlQuery(TIOCGWINSZ, "TIOCGWINSZ", Out(Bytes(8))),
    Ioctl(TIOCSWINSZ, "TIOCSWINSZ", In(Bytes(8))),

    IoctlQuery(TIOCGPGRP, "TIOCGPGRP", Out(shape::kInt)),
    Ioctl(TIOCSPGRP, "TIOCSPGRP", In(shape::kInt)),
    IoctlQuery(TIOCGSID, "TIOCGSID", Out(shape::kInt)),
    Ioctl(TIOCSCTTY, "TIOCSCTTY", Int()),
    Ioctl(TIOCNOTTY, "TIOCNOTTY"),

    AfterOutput(TCSBRK, "TCSBRK", Int()).MayBlock(),
    AfterOutput(TCSBRKP, "TCSBRKP", Int()).MayBlock(),
    Ioctl(TIOCSBRK, "TIOCSBRK").MayBlock(),
    Ioctl(TIOCCBRK, "TIOCCBRK"),
    Ioctl(TCXONC, "TCXONC", Int()),
    Ioctl(TCFLSH, "TCFLSH", Int()),
    CountingUnsent(TIOCOUTQ, "TIOCOUTQ"),
    Ioctl(TIOCSTI, "TIOCSTI", In(Bytes(1))),
    IoctlQuery(TIOCGEXCL, "TIOCGEXCL", Out(shape::kInt)),
    Ioctl(TIOCEXCL, "TIOCEXCL"),
    Ioctl(TIOCNXCL, "TIOCNXCL"),
    IoctlQuery(TIOCGETD, "TIOCGETD", Out(shape::kInt)),
    Ioctl(TIOCSETD, "TIOCSETD", In(shape::kInt)).MayBlock(),
    IoctlQuery(TIOCGDEV, "TIOCGDEV", Out(shape::kInt)),
    IoctlQuery(TIOCMGET, "TIOCMGET", Out(shape::kInt)),
    Ioctl(TIOCMSET, "TIOCMSET", In(shape::kInt)),
    Ioctl(TIOCMBIS, "TIOCMBIS", In(shape::kInt)),
    Ioctl(TIOCMBIC, "TIOCMBIC", In(shape::kInt)),
    IoctlQuery(TIOCGSOFTCAR, "TIOCGSOFTCAR", Out(shape::kInt)),
    Ioctl(TIOCSSOFTCAR, "TIOCSSOFTCAR", In(shape::kInt)),

    IoctlQuery(TIOCGPTN, "TIOCGPTN", Out(shape::kInt)),
    IoctlQuery(TIOCGPTLCK, "TIOCGPTLCK", Out(shape::kInt)),
    Ioctl(TIOCSPTLCK, "TIOCSPTLCK", In(shape::kInt)).Does(Effect::kUnlocksTerminal),
    Ioctl(TIOCGPTPEER, "TIOCGPTPEER", Flags()),
    IoctlQuery(TIOCGPKT, "TIOCGPKT", Out(shape::kInt)),
    Ioctl(TIOCPKT, "TIOCPKT", In(shape::kInt)),
    Ioctl(TIOCSIG, "TIOCSIG", Int()),

    IoctlQuery(VT_OPENQRY, "VT_OPENQRY", Out(shape::kInt)).Revised(),
    IoctlQuery(VT_GETSTATE, "VT_GETSTATE", Out(Bytes(6))).Revised(),
    IoctlQuery(VT_GETMODE, "VT_GETMODE", Out(Bytes(8))).Revised(),
    IoctlQuery(KDGETMODE, "KDGETMODE", Out(shape::kInt)).Revised(),
    IoctlQuery(KDGKBMODE, "KDGKBMODE", Out(shape::kInt)).Revised(),
    IoctlQuery(KDGKBTYPE, "KDGKBTYPE", Out(Bytes(1))).Revised(),
};

// An ifreq is a name and a union, of which each request reads the first `used` bytes.
constexpr Shape InterfaceRequest(size_t used) {
  return Struct(40, TextMember(0, 16), Member(16, used));
}
inline constexpr Arg kInterfaceQuery = InOut(Struct(40, TextMember(0, 16)));
inline constexpr Arg kInterfaceAddress =
    In(Struct(40, TextMember(0, 16), Member(16, 2), Member(20, 4)));

inline constexpr char kOldBridges[] = "It hides a pointer; netlink and SIOCBRADDBR do its work.";

inline constexpr Syscall kSocketIoctlRows[] = {
    IoctlQuery(SIOCATMARK, "SIOCATMARK", Out(shape::kInt)),
    CountingUnsent(SIOCOUTQNSD, "SIOCOUTQNSD"),
    IoctlQuery(SIOCGSTAMP_OLD, "SIOCGSTAMP", Out(shape::kTimeval)),
    IoctlQuery(SIOCGSTAMPNS_OLD, "SIOCGSTAMPNS", Out(shape::kTimespec)),
    IoctlQuery(FIOGETOWN, "FIOGETOWN", Out(shape::kInt)),
    Ioctl(FIOSETOWN, "FIOSETOWN", In(shape::kInt)),
    IoctlQuery(SIOCGPGRP, "SIOCGPGRP", Out(shape::kInt)),
    Ioctl(SIOCSPGRP, "SIOCSPGRP", In(shape::kInt)),

    IoctlQuery(SIOCGIFCONF, "SIOCGIFCONF", Indirect(kOut, 8, Member(0, 4), Bytes())),
    IoctlQuery(SIOCGIFNAME, "SIOCGIFNAME", InOut(Struct(40, Member(16, 4)))),
    IoctlQuery(SIOCGIFINDEX, "SIOCGIFINDEX", kInterfaceQuery),
    IoctlQuery(SIOCGIFFLAGS, "SIOCGIFFLAGS", kInterfaceQuery),
    IoctlQuery(SIOCGIFADDR, "SIOCGIFADDR", kInterfaceQuery),
    IoctlQuery(SIOCGIFDSTADDR, "SIOCGIFDSTADDR", kInterfaceQuery),
    IoctlQuery(SIOCGIFBRDADDR, "SIOCGIFBRDADDR", kInterfaceQuery),
    IoctlQuery(SIOCGIFNETMASK, "SIOCGIFNETMASK", kInterfaceQuery),
    IoctlQuery(SIOCGIFMETRIC, "SIOCGIFMETRIC", kInterfaceQuery),
    IoctlQuery(SIOCGIFMTU, "SIOCGIFMTU", kInterfaceQuery),
    IoctlQuery(SIOCGIFHWADDR, "SIOCGIFHWADDR", kInterfaceQuery),
    IoctlQuery(SIOCGIFMAP, "SIOCGIFMAP", kInterfaceQuery),
    IoctlQuery(SIOCGIFTXQLEN, "SIOCGIFTXQLEN", kInterfaceQuery),
    Ioctl(SIOCSIFFLAGS, "SIOCSIFFLAGS", In(InterfaceRequest(2))),
    Ioctl(SIOCSIFMTU, "SIOCSIFMTU", In(InterfaceRequest(4))),
    Ioctl(SIOCSIFTXQLEN, "SIOCSIFTXQLEN", In(InterfaceRequest(4))),
    Ioctl(SIOCSIFHWADDR, "SIOCSIFHWADDR", In(InterfaceRequest(8))),
    Ioctl(SIOCSIFADDR, "SIOCSIFADDR", kInterfaceAddress)
        .Note("IPv4 only; set IPv6 addresses through netlink."),
    Ioctl(SIOCSIFDSTADDR, "SIOCSIFDSTADDR", kInterfaceAddress).Revised(),
    Ioctl(SIOCSIFBRDADDR, "SIOCSIFBRDADDR", kInterfaceAddress),
    Ioctl(SIOCSIFNETMASK, "SIOCSIFNETMASK", kInterfaceAddress),
    IoctlQuery(SIOCGARP, "SIOCGARP",
               InOut(Struct(68, Member(0, 2), Member(4, 4), TextMember(52, 16))))
        .Revised(),
    Ioctl(SIOCBRADDBR, "SIOCBRADDBR", In(Struct(16, TextMember(0, 16)))).Revised(),
    Ioctl(SIOCBRDELBR, "SIOCBRDELBR", In(Struct(16, TextMember(0, 16)))).Revised(),
    Ioctl(SIOCBRADDIF, "SIOCBRADDIF", In(InterfaceRequest(4))).Revised(),
    Ioctl(SIOCBRDELIF, "SIOCBRDELIF", In(InterfaceRequest(4))).Revised(),
    Ioctl(SIOCGIFBR, "SIOCGIFBR").Refused(EOPNOTSUPP, kOldBridges).Revised(),
    Ioctl(SIOCSIFBR, "SIOCSIFBR").Refused(EOPNOTSUPP, kOldBridges).Revised(),
    Ioctl(SIOCETHTOOL, "SIOCETHTOOL")
        .RefusedSilently(EOPNOTSUPP, "It hides a pointer; many drivers lack it."),
};

inline constexpr Syscall kDeviceIoctlRows[] = {
    IoctlQuery(BLKGETSIZE64, "BLKGETSIZE64", Out(shape::kLong)),
    IoctlQuery(BLKGETSIZE, "BLKGETSIZE", Out(shape::kLong)),
    IoctlQuery(BLKSSZGET, "BLKSSZGET", Out(shape::kInt)),
    IoctlQuery(BLKBSZGET, "BLKBSZGET", Out(shape::kInt)),
    IoctlQuery(BLKPBSZGET, "BLKPBSZGET", Out(shape::kInt)),
    IoctlQuery(BLKIOMIN, "BLKIOMIN", Out(shape::kInt)),
    IoctlQuery(BLKIOOPT, "BLKIOOPT", Out(shape::kInt)),
    IoctlQuery(BLKALIGNOFF, "BLKALIGNOFF", Out(shape::kInt)),
    IoctlQuery(BLKROGET, "BLKROGET", Out(shape::kInt)),
    IoctlQuery(BLKRAGET, "BLKRAGET", Out(shape::kLong)),
    Ioctl(BLKFLSBUF, "BLKFLSBUF").MayBlock(),
    Ioctl(BLKDISCARD, "BLKDISCARD", In(Bytes(16))).MayBlock(),
    Ioctl(BLKZEROOUT, "BLKZEROOUT", In(Bytes(16))).MayBlock(),

    IoctlQuery(RNDGETENTCNT, "RNDGETENTCNT", Out(shape::kInt)),
    Ioctl(RNDADDTOENTCNT, "RNDADDTOENTCNT", In(shape::kInt)),

    Ioctl(TUNSETIFF, "TUNSETIFF", InOut(InterfaceRequest(2))).Revised(),
    IoctlQuery(TUNGETIFF, "TUNGETIFF", Out(Bytes(40))).Revised(),
    Ioctl(TUNSETQUEUE, "TUNSETQUEUE", In(Struct(40, Member(16, 2)))).Revised(),
    Ioctl(TUNSETPERSIST, "TUNSETPERSIST", Int()).Revised(),
    Ioctl(TUNSETOWNER, "TUNSETOWNER", Int()).Revised(),
    Ioctl(TUNSETGROUP, "TUNSETGROUP", Int()).Revised(),
    Ioctl(TUNSETLINK, "TUNSETLINK", Int()).Revised(),
    Ioctl(TUNSETNOCSUM, "TUNSETNOCSUM", Int()).Revised(),
    Ioctl(TUNSETOFFLOAD, "TUNSETOFFLOAD", Flags()).Revised(),
    Ioctl(TUNSETCARRIER, "TUNSETCARRIER", In(shape::kInt)).Revised(),
    IoctlQuery(TUNGETFEATURES, "TUNGETFEATURES", Out(shape::kInt)).Revised(),
    IoctlQuery(TUNGETSNDBUF, "TUNGETSNDBUF", Out(shape::kInt)).Revised(),
    Ioctl(TUNSETSNDBUF, "TUNSETSNDBUF", In(shape::kInt)).Revised(),
    IoctlQuery(TUNGETVNETHDRSZ, "TUNGETVNETHDRSZ", Out(shape::kInt)).Revised(),
    Ioctl(TUNSETVNETHDRSZ, "TUNSETVNETHDRSZ", In(shape::kInt)).Revised(),
    Ioctl(TUNDETACHFILTER, "TUNDETACHFILTER").Revised(),
    IoctlQuery(TUNGETFILTER, "TUNGETFILTER", Out(Bytes(16))).Revised(),

    Ioctl(NS_GET_USERNS, "NS_GET_USERNS"),
    Ioctl(NS_GET_PARENT, "NS_GET_PARENT"),
    IoctlQuery(NS_GET_NSTYPE, "NS_GET_NSTYPE", Unused()),
    IoctlQuery(NS_GET_OWNER_UID, "NS_GET_OWNER_UID", Out(shape::kInt)),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_IOCTL_ROWS_H_
