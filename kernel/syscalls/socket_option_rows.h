// Socket options. Most are plain bytes, so a level has one broad row, which follows the rows of its
// options that have padding or pointers. A level that is not listed may hide either, and is
// unknown.

#ifndef MVX_KERNEL_SYSCALLS_SOCKET_OPTION_ROWS_H_
#define MVX_KERNEL_SYSCALLS_SOCKET_OPTION_ROWS_H_

#include <linux/if_packet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdint>

#include "kernel/syscalls/row.h"

namespace mvx {

// The levels below the transport put bytes of an option on the wire, as IP_OPTIONS does.
constexpr Syscall SetOptions(uint32_t level, const char* label, Arg value = In().Count(4)) {
  const bool stays_here = level == SOL_SOCKET || level == SOL_TCP || level == SOL_UDP;
  return Syscall(SYS_setsockopt, "setsockopt")
      .With(kHarmlessAlone)
      .UnknownCommandsFail(ENOPROTOOPT)
      .When(1, level, label)
      .Args(Fd(), Int(), Int(), value.UnlessNegative(), Int())
      .RelaxedFrom(stays_here ? Level::kSocketRw : Level::kNever)
      .Meeting(kMeetsDatagrams);
}

constexpr Syscall SetOption(uint32_t level, uint32_t name, const char* label,
                            Arg value = Unused()) {
  return SetOptions(level, label, value).When(2, name, label);
}

// An option that decides when a connection's bytes leave, or how many it takes.
constexpr Syscall SetSendOption(uint32_t level, uint32_t name, const char* label) {
  return SetOption(level, name, label, In().Count(4)).Meeting(kMeetsSockets);
}

// An option that does not fit fails, but may still report the length that it needs.
constexpr Syscall GetOptions(uint32_t level, const char* label, Arg value = Out().CountAt(4)) {
  return Syscall(SYS_getsockopt, "getsockopt")
      .With(kHarmlessAlone)
      .UnknownCommandsFail(ENOPROTOOPT)
      .When(1, level, label)
      .Args(Fd(), Int(), Int(), value, Length().When(Arg::kAlways))
      .RelaxedFrom(Level::kSocketRo);
}

constexpr Syscall GetOption(uint32_t level, uint32_t name, const char* label,
                            Arg value = Unused()) {
  return GetOptions(level, label, value).When(2, name, label);
}

inline constexpr Arg kSocketFilter = Indirect(kIn, 8, Member(0, 2), Bytes(8));

// An interface and padding; then a group and perhaps a source, each in a sockaddr_storage of which
// the kernel reads the family and the address.
inline constexpr Arg kGroup4 = In(Struct(136, Member(0, 4), Member(8, 2), Member(12, 4)));
inline constexpr Arg kGroup6 = In(Struct(136, Member(0, 4), Member(8, 2), Member(16, 16)));
inline constexpr Arg kSourceGroup4 =
    In(Struct(264, Member(0, 4), Member(8, 2), Member(12, 4), Member(136, 2), Member(140, 4)));
inline constexpr Arg kSourceGroup6 =
    In(Struct(264, Member(0, 4), Member(8, 2), Member(16, 16), Member(136, 2), Member(144, 16)));

// At the IP levels, netfilter and multicast routing own most numbers from 64 on.
inline constexpr uint32_t kAbove63 = ~uint32_t{63};
inline constexpr uint32_t kOriginalDestination = 80;
inline constexpr char kNetfilter[] =
    "These set and get the kernel's own tables, some through pointers.";
inline constexpr char kOwnSize[] = "Its value carries its own size.";
inline constexpr char kPacketRing[] = "The kernel would write to the ring at any time.";

inline constexpr Syscall kSetOptionRows[] = {
    SetSendOption(SOL_TCP, TCP_CORK, "TCP_CORK").Does(Effect::kCorks),
    SetSendOption(SOL_TCP, TCP_NODELAY, "TCP_NODELAY").Does(Effect::kCorks),
    SetSendOption(SOL_TCP, TCP_NOTSENT_LOWAT, "TCP_NOTSENT_LOWAT"),
    SetOptions(SOL_TCP, "SOL_TCP"),

    SetSendOption(SOL_SOCKET, SO_SNDBUF, "SO_SNDBUF"),
    SetOption(SOL_SOCKET, SO_LINGER, "SO_LINGER", In().Count(4).AtMost(8))
        .Does(Effect::kSetsMode)
        .MonitorOnly(),
    SetOption(SOL_SOCKET, SO_BINDTODEVICE, "SO_BINDTODEVICE", In().Count(4).AtMost(15)),
    SetOption(SOL_SOCKET, SO_ATTACH_FILTER, "SO_ATTACH_FILTER", kSocketFilter),
    SetOption(SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, "SO_ATTACH_REUSEPORT_CBPF", kSocketFilter),
    // The kernel reads an int and ignores it, so programs leave it unset.
    SetOption(SOL_SOCKET, SO_DETACH_FILTER, "SO_DETACH_FILTER", Address()),
    SetOption(SOL_SOCKET, SO_ZEROCOPY, "SO_ZEROCOPY")
        .RefusedSilently(EOPNOTSUPP, "The kernel would read the data after it was compared."),
    SetOptions(SOL_SOCKET, "SOL_SOCKET"),

    SetOption(SOL_IP, MCAST_JOIN_GROUP, "MCAST_JOIN_GROUP", kGroup4),
    SetOption(SOL_IP, MCAST_LEAVE_GROUP, "MCAST_LEAVE_GROUP", kGroup4),
    SetOption(SOL_IP, MCAST_JOIN_SOURCE_GROUP, "MCAST_JOIN_SOURCE_GROUP", kSourceGroup4),
    SetOption(SOL_IP, MCAST_LEAVE_SOURCE_GROUP, "MCAST_LEAVE_SOURCE_GROUP", kSourceGroup4),
    SetOption(SOL_IP, MCAST_BLOCK_SOURCE, "MCAST_BLOCK_SOURCE", kSourceGroup4),
    SetOption(SOL_IP, MCAST_UNBLOCK_SOURCE, "MCAST_UNBLOCK_SOURCE", kSourceGroup4),
    SetOptions(SOL_IP, "SOL_IP").WhenMasked(2, kAbove63, 0, "SOL_IP"),
    SetOptions(SOL_IP, "SOL_IP from 64", Unused()).Refused(ENOPROTOOPT, kNetfilter),

    SetOption(SOL_IPV6, MCAST_JOIN_GROUP, "MCAST_JOIN_GROUP (IPv6)", kGroup6),
    SetOption(SOL_IPV6, MCAST_LEAVE_GROUP, "MCAST_LEAVE_GROUP (IPv6)", kGroup6),
    SetOption(SOL_IPV6, MCAST_JOIN_SOURCE_GROUP, "MCAST_JOIN_SOURCE_GROUP (IPv6)", kSourceGroup6),
    SetOption(SOL_IPV6, MCAST_LEAVE_SOURCE_GROUP, "MCAST_LEAVE_SOURCE_GROUP (IPv6)", kSourceGroup6),
    SetOption(SOL_IPV6, MCAST_BLOCK_SOURCE, "MCAST_BLOCK_SOURCE (IPv6)", kSourceGroup6),
    SetOption(SOL_IPV6, MCAST_UNBLOCK_SOURCE, "MCAST_UNBLOCK_SOURCE (IPv6)", kSourceGroup6),
    SetOption(SOL_IPV6, 64, "IP6T_SO_SET_REPLACE").Refused(ENOPROTOOPT, kNetfilter),
    SetOptions(SOL_IPV6, "SOL_IPV6"),

    SetOption(SOL_PACKET, PACKET_RX_RING, "PACKET_RX_RING")
        .RefusedSilently(ENOPROTOOPT, kPacketRing),
    SetOption(SOL_PACKET, PACKET_TX_RING, "PACKET_TX_RING")
        .RefusedSilently(ENOPROTOOPT, kPacketRing),
    SetOption(SOL_PACKET, PACKET_FANOUT_DATA, "PACKET_FANOUT_DATA")
        .Refused(ENOPROTOOPT, "Its value may hide a pointer."),
    SetOptions(SOL_PACKET, "SOL_PACKET"),

    SetOptions(SOL_UDP, "SOL_UDP"),
    SetOptions(IPPROTO_UDPLITE, "SOL_UDPLITE"),
    SetOptions(SOL_RAW, "SOL_RAW"),
    SetOptions(SOL_ICMPV6, "SOL_ICMPV6"),
    SetOptions(SOL_NETLINK, "SOL_NETLINK"),
    SetOptions(SOL_ALG, "SOL_ALG"),
    SetOptions(SOL_TLS, "SOL_TLS").Does(Effect::kSetsEncoding).MonitorOnly(),
};

inline constexpr Syscall kGetOptionRows[] = {
    // This one length counts instructions, not bytes.
    GetOption(SOL_SOCKET, SO_GET_FILTER, "SO_GET_FILTER", Out(Bytes(8)).CountAt(4)),
    GetOption(SOL_SOCKET, SO_ERROR, "SO_ERROR", Out().CountAt(4))
        .Does(Effect::kTakesError)
        .Meeting(kMeetsSockets),
    GetOption(SOL_SOCKET, SO_MEMINFO, "SO_MEMINFO", Out().CountAt(4)).Meeting(kMeetsSockets),
    GetOptions(SOL_SOCKET, "SOL_SOCKET"),

    GetOption(SOL_TCP, TCP_ZEROCOPY_RECEIVE, "TCP_ZEROCOPY_RECEIVE")
        .RefusedSilently(ENOPROTOOPT, "It maps pages and hides pointers."),
    GetOption(SOL_TCP, 41, "TCP_AO_GET_KEYS").Refused(ENOPROTOOPT, kOwnSize),
    GetOptions(SOL_TCP, "SOL_TCP").Meeting(kMeetsConnections),

    GetOption(SOL_IP, IP_MSFILTER, "IP_MSFILTER").Refused(ENOPROTOOPT, kOwnSize),
    GetOption(SOL_IP, MCAST_MSFILTER, "MCAST_MSFILTER").Refused(ENOPROTOOPT, kOwnSize),
    GetOption(SOL_IP, kOriginalDestination, "SO_ORIGINAL_DST", Out().CountAt(4)),
    GetOptions(SOL_IP, "SOL_IP").WhenMasked(2, kAbove63, 0, "SOL_IP"),
    GetOptions(SOL_IP, "SOL_IP from 64", Unused()).Refused(ENOPROTOOPT, kNetfilter),

    GetOption(SOL_IPV6, MCAST_MSFILTER, "MCAST_MSFILTER (IPv6)").Refused(ENOPROTOOPT, kOwnSize),
    GetOption(SOL_IPV6, 32, "IPV6_FLOWLABEL_MGR", InOut(Bytes(32))),
    // Numbers 64, 65, 68 and 69.
    GetOptions(SOL_IPV6, "", Unused())
        .WhenMasked(2, ~uint32_t{5}, 64, "IP6T_SO_GET_*")
        .Refused(ENOPROTOOPT, kNetfilter),
    GetOptions(SOL_IPV6, "SOL_IPV6"),

    GetOption(SOL_PACKET, PACKET_HDRLEN, "PACKET_HDRLEN").RefusedSilently(ENOPROTOOPT, kPacketRing),
    GetOptions(SOL_PACKET, "SOL_PACKET"),

    GetOption(SOL_MPTCP, 1, "MPTCP_INFO", Out().CountAt(4)),
    GetOptions(SOL_UDP, "SOL_UDP"),
    GetOptions(IPPROTO_UDPLITE, "SOL_UDPLITE"),
    GetOptions(SOL_RAW, "SOL_RAW"),
    GetOptions(SOL_ICMPV6, "SOL_ICMPV6"),
    GetOptions(SOL_NETLINK, "SOL_NETLINK"),
    GetOptions(SOL_TLS, "SOL_TLS"),
};

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_SOCKET_OPTION_ROWS_H_
