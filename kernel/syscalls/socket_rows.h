// Sockets, apart from their options.

#ifndef MVX_KERNEL_SYSCALLS_SOCKET_ROWS_H_
#define MVX_KERNEL_SYSCALLS_SOCKET_ROWS_H_

#include <sys/syscall.h>

#include "kernel/syscalls/row.h"
#include "kernel/syscalls/shapes.h"

namespace mvx {

// A sockaddr that the kernel fills, never longer than a sockaddr_storage.
constexpr Arg AddressOut(int length_arg) { return Out().CountAt(length_arg).AtMost(128); }

constexpr Syscall Accepting(int number, const char* name) {
  return Syscall(number, name).RelaxedFrom(Level::kSocketRo).Does(Effect::kAccepts).BlocksOnFd();
}

constexpr Syscall Receiving(int number, const char* name) {
  return Syscall(number, name).RelaxedFrom(Level::kSocketRo).Receives().BlocksOnFd();
}

constexpr Syscall Sending(int number, const char* name) {
  return Syscall(number, name).RelaxedFrom(Level::kSocketRw).Sends().BlocksOnFd();
}

constexpr Syscall AskingAddress(int number, const char* name) {
  return Syscall(number, name).Args(Fd(), AddressOut(2), Length()).RelaxedFrom(Level::kSocketRo);
}
inline constexpr Syscall kGetSocketName = AskingAddress(SYS_getsockname, "getsockname");
inline constexpr Syscall kGetPeerName = AskingAddress(SYS_getpeername, "getpeername");

// Unlike accept, these two tell the address's length even if they get no room for it.
constexpr Syscall WithoutBuffer(Syscall row) {
  return row.When(1, 0, "without a buffer")
      .Args(Fd(), AddressOut(2), Length().When(Arg::kAlways))
      .Revised();
}

inline constexpr Syscall kSocketRows[] = {
    Syscall(SYS_socket, "socket").Args(Int(), Flags(), Int()),
    Syscall(SYS_socketpair, "socketpair")
        .Args(Int(), Flags(), Int(), Out(Bytes(8)))
        .Does(Effect::kMakesSocketPair),
    Syscall(SYS_bind, "bind").Args(Fd(), SocketAddress(2), Int()).Does(Effect::kBinds),
    Syscall(SYS_listen, "listen").Args(Fd(), Int()).Does(Effect::kListens),
    Syscall(SYS_connect, "connect")
        .Args(Fd(), SocketAddress(2), Int())
        .Does(Effect::kConnects)
        .BlocksOnFd(),
    Accepting(SYS_accept, "accept").Args(Fd(), AddressOut(2), Length()),
    Accepting(SYS_accept4, "accept4").Args(Fd(), AddressOut(2), Length(), Flags()).SocketFlags(3),
    WithoutBuffer(kGetSocketName),
    kGetSocketName,
    WithoutBuffer(kGetPeerName),
    kGetPeerName,
    Syscall(SYS_shutdown, "shutdown")
        .Args(Fd(), Int())
        .RelaxedFrom(Level::kSocketRw)
        .Does(Effect::kShutsDown)
        .MonitorOnly(),

    Receiving(SYS_recvfrom, "recvfrom")
        .Args(Fd(), Out().Count(2).UpToResult(), Long(), Flags(), AddressOut(5), Length())
        .SocketFlags(3)
        .With(kTransfersAll),
    Receiving(SYS_recvmsg, "recvmsg").Args(Fd(), MessageHeader(kOut), Flags()).SocketFlags(2),
    Receiving(SYS_recvmmsg, "recvmmsg")
        .Args(Fd(), MessageArray(kOut, 2), Int(), Flags(),
              InOut(shape::kTimespec).When(Arg::kOnPositive))
        .SocketFlags(3),

    Sending(SYS_sendto, "sendto")
        .Args(Fd(), In().Count(2), Long(), Flags(), SocketAddress(5), Int())
        .Sends(Payload::kMemory)
        .SocketFlags(3)
        .With(kTransfersAll),
    Sending(SYS_sendmsg, "sendmsg")
        .Args(Fd(), MessageHeader(kIn), Flags())
        .Sends(Payload::kMemory)
        .SocketFlags(2)
        .With(kTransfersAll),
    Sending(SYS_sendmmsg, "sendmmsg")
        .Args(Fd(), MessageArray(kIn, 2), Int(), Flags())
        .Sends(Payload::kMemory)
        .SocketFlags(3),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_SOCKET_ROWS_H_
