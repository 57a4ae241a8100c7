#include <netinet/in.h>
#include <netinet/udp.h>

#include <algorithm>
#include <utility>

#include "leader/outputs/kinds/kinds.h"
#include "leader/outputs/kinds/socket.h"

namespace mvx {

namespace {

// Makes a send go through all checks of its address, control data and route, and send nothing.
// The kernel calls it MSG_PROBE.
constexpr int kProbe = MSG_PROXY;

// The kernel checks the caller's privileges for some other kinds, and the monitor may have more.
bool NeedsNoPrivilege(const cmsghdr& part) {
  const int type = part.cmsg_type;
  switch (part.cmsg_level) {
    case SOL_IP:
      return type == IP_PKTINFO || type == IP_TOS || type == IP_TTL;
    case SOL_IPV6:
      return type == IPV6_PKTINFO || type == IPV6_TCLASS || type == IPV6_HOPLIMIT;
    default:
      return part.cmsg_level == SOL_UDP && type == UDP_SEGMENT;
  }
}

template <typename Test>
bool AllPartsOf(std::string_view control, Test test) {
  while (control.size() >= sizeof(cmsghdr)) {
    const auto part = Load<cmsghdr>(control.data());
    if (part.cmsg_len < sizeof part || part.cmsg_len > control.size() || !test(part)) return false;
    control.remove_prefix(std::min(CMSG_ALIGN(part.cmsg_len), control.size()));
  }
  return true;
}

class UdpSink : public SocketSink {
 public:
  UdpSink(int socket, const RunBoundary& boundary)
      : SocketSink(SinkKind::kDatagrams, socket), boundary_(boundary) {}

  bool Prepare(Message& message, FindSender /*sender*/) override {
    const std::string& address = message.address;
    const int family =
        address.size() >= sizeof(sockaddr_in) ? Load<sa_family_t>(address.data()) : 0;
    return (address.empty() || family == AF_INET || family == AF_INET6) &&
           AllPartsOf(message.control, NeedsNoPrivilege);
  }

  size_t Vouch(const Message& datagram, Trial trial) override {
    const std::string peer = datagram.address.empty() ? PeerName(fd()) : datagram.address;
    // A corked socket joins sends into one datagram.
    if (boundary_.IsOwnDestination(fd(), peer) || SocketOption(fd(), SOL_UDP, UDP_CORK) != 0)
      return 0;
    const size_t proven = trial == Trial::kNone ? 0 : datagram.bytes.size();
    // Whether the kernel can cut a datagram into segments depends on more than a probe checks.
    const auto leaves_whole = [](const cmsghdr& part) { return part.cmsg_level != SOL_UDP; };
    if (SocketOption(fd(), SOL_UDP, UDP_SEGMENT) != 0 ||
        !AllPartsOf(datagram.control, leaves_whole))
      return proven;
    // MSG_MORE keeps the probe from ending a datagram that the program has begun.
    if (trial == Trial::kNone && Send(datagram, {}, kProbe | MSG_MORE) != 0) return 0;
    return std::max(proven, MayFragment() ? kLargestDatagram : kFitsAnyPath);
  }

  // Without a peer, an error is about one destination, and not for the next call to report.
  bool Reports(int error) const override { return error != EPIPE && !PeerName(fd()).empty(); }

 private:
  // Both leave room for headers and their options.
  static constexpr size_t kLargestDatagram = 65000;
  static constexpr size_t kFitsAnyPath = 1200;

  bool MayFragment() const {
    const auto allows = [](int mode) {
      return mode == IP_PMTUDISC_DONT || mode == IP_PMTUDISC_WANT || mode == IP_PMTUDISC_OMIT;
    };
    return allows(SocketOption(fd(), SOL_IP, IP_MTU_DISCOVER)) &&
           allows(SocketOption(fd(), SOL_IPV6, IPV6_MTU_DISCOVER)) &&
           SocketOption(fd(), SOL_IPV6, IPV6_DONTFRAG) == 0;
  }

  const RunBoundary& boundary_;
};

class UdpFile : public SocketFile {
 public:
  explicit UdpFile(FoundFile found)
      : SocketFile(std::move(found), /*datagrams=*/true), was_bound_(PortOf(duplicate()) != 0) {}

  int64_t AfterCall(const FileCall& call, int64_t result) override {
    if (!was_bound_ && (call.row.sends || call.row.effect == Effect::kConnects))
      run_.boundary.NoteBound(call.thread.Borrow(call.fd).get());
    return SocketFile::AfterCall(call, result);
  }

 private:
  // The first send gives the socket its port, which the program may ask for at once.
  std::unique_ptr<Sink> MakeSink() override {
    return was_bound_ ? std::make_unique<UdpSink>(duplicate(), run_.boundary) : nullptr;
  }

  const bool was_bound_;
};

}  // namespace

std::unique_ptr<File> MakeUdpFile(FoundFile found) {
  return std::make_unique<UdpFile>(std::move(found));
}

}  // namespace mvx
