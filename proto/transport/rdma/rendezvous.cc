#include "proto/transport/rdma/rendezvous.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <openssl/crypto.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/status.h"
#include "proto/transport/rdma/host.h"

namespace mvx::rdma {
namespace {

using Events = std::shared_ptr<rdma_event_channel>;

constexpr int kBacklog = 8;
// Soft-RoCE takes this for "no limit". The follower timeout and TCP's keep-alive still end the run.
constexpr uint8_t kMostRetries = 7;

// The private data of a request. That of the reply is a RingAddress.
struct Request {
  Key secret;
  RingAddress ring;
};
static_assert(sizeof(Request) <= 56, "InfiniBand carries no more");

template <typename T>
std::optional<T> PrivateData(const rdma_cm_event& event) {
  const rdma_conn_param& sent = event.param.conn;
  if (sent.private_data == nullptr || sent.private_data_len < sizeof(T)) return std::nullopt;
  T data;
  std::memcpy(&data, sent.private_data, sizeof(data));
  return data;
}

// These grant no resources for RDMA reads or atomics, so the peer can only write.
template <typename T>
rdma_conn_param Parameters(const T& private_data) {
  rdma_conn_param parameters = {};
  parameters.private_data = &private_data;
  parameters.private_data_len = sizeof(private_data);
  parameters.retry_count = kMostRetries;
  return parameters;
}

int MillisecondsUntil(absl::Time deadline) {
  return std::clamp<int64_t>(ToInt64Milliseconds(deadline - absl::Now()), 1, INT_MAX);
}

absl::StatusOr<Events> OpenEvents(const std::string& device) {
  MVX_RETURN_IF_ERROR(RequireDevice(device));
  MVX_RETURN_IF_ERROR(Verbs().status());
  CmChannel events(Verbs().create_event_channel());
  if (events != nullptr && fcntl(events->fd, F_SETFL, O_NONBLOCK) == 0)
    return Events(std::move(events));
  return absl::FailedPreconditionError(absl::StrCat(
      ErrnoError("cannot open the RDMA connection manager").message(),
      ".\nLoad the module rdma_ucm, install ibverbs-providers, and check /dev/infiniband."));
}

absl::StatusOr<CmId> NewId(const Events& events) {
  rdma_cm_id* id = nullptr;
  if (Verbs().create_id(events.get(), &id, nullptr, RDMA_PS_TCP) != 0) {
    return ErrnoError("cannot create an RDMA endpoint");
  }
  return CmId(id);
}

// IPv4 first. Link-local addresses are left out, since their scope means nothing to a peer.
std::vector<NetworkAddress> OwnAddresses() {
  std::vector<NetworkAddress> addresses;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return addresses;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family ||
          (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) {
        continue;
      }
      if (family == AF_INET6 &&
          IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<sockaddr_in6*>(each->ifa_addr)->sin6_addr)) {
        continue;
      }
      NetworkAddress& address = addresses.emplace_back();
      address.size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
      std::memcpy(address.get(), each->ifa_addr, address.size);
    }
  }
  return addresses;
}

// Only the connection manager knows which device an address belongs to, so this tries each.
absl::StatusOr<CmId> BindToDevice(const Events& events, const std::string& device, int family) {
  const bool by_address = IsIpAddress(device);
  MVX_ASSIGN_OR_RETURN(std::vector<NetworkAddress> addresses,
                       by_address ? Resolve({device, 0}) : OwnAddresses());
  for (NetworkAddress& address : addresses) {
    if (family != AF_UNSPEC && family != address.get()->sa_family) continue;
    MVX_ASSIGN_OR_RETURN(CmId id, NewId(events));
    if (Verbs().bind_addr(id.get(), address.get()) == 0 && id->verbs != nullptr &&
        (by_address || device == id->verbs->device->name)) {
      return id;
    }
  }
  return absl::NotFoundError(absl::StrCat(
      "--rdma-device ", device,
      " matches no usable IP address on an RDMA device.\nGive the device's interface one."));
}

absl::StatusOr<CmId> BindToAll(const Events& events) {
  for (const int family : {AF_INET6, AF_INET}) {
    MVX_ASSIGN_OR_RETURN(CmId id, NewId(events));
    NetworkAddress any;
    any.storage.ss_family = family;
    if (Verbs().bind_addr(id.get(), any.get()) == 0) return id;
  }
  return ErrnoError("cannot bind an RDMA port");
}

absl::StatusOr<CmEvent> NextEvent(const Events& events, absl::Time deadline, int cancel = -1) {
  while (true) {
    pollfd watched[] = {{events->fd, POLLIN, 0}, {cancel, POLLIN, 0}};
    if (poll(watched, std::size(watched), MillisecondsUntil(deadline)) < 0 && errno != EINTR) {
      return ErrnoError("poll");
    }
    if (watched[1].revents != 0) return absl::CancelledError("no RDMA connection arrived");
    if (rdma_cm_event* event = nullptr; Verbs().get_cm_event(events.get(), &event) == 0) {
      return CmEvent(event);
    }
    if (errno != EAGAIN) return ErrnoError("the RDMA connection manager failed");
    if (absl::Now() >= deadline) return absl::DeadlineExceededError("timed out");
  }
}

absl::Status Unreachable(const NetworkAddress& peer, absl::string_view cause) {
  return absl::UnavailableError(
      absl::StrCat("no RDMA connection to ", peer.ToEndpoint().host, ": ", cause,
                   ".\nIf the RDMA network has other addresses, give the follower --rdma-device."));
}

// Completes one step of dialling, given what the call that began it returned.
absl::StatusOr<CmEvent> Complete(int result, rdma_cm_event_type expected, const Events& events,
                                 const NetworkAddress& peer, absl::Time deadline) {
  if (result != 0) return Unreachable(peer, std::strerror(errno));
  absl::StatusOr<CmEvent> event = NextEvent(events, deadline);
  if (!event.ok()) return Unreachable(peer, event.status().message());
  switch ((*event)->event) {
    case RDMA_CM_EVENT_ADDR_ERROR:
      return Unreachable(peer, "no RDMA device leads there");
    case RDMA_CM_EVENT_REJECTED:
      return Unreachable(peer, "refused");
    default:
      if ((*event)->event == expected) return event;
      return Unreachable(peer, Verbs().event_str((*event)->event));
  }
}

absl::StatusOr<std::unique_ptr<Connection>> DialAddress(NetworkAddress& peer,
                                                        const std::string& device,
                                                        const Key& secret, absl::Time deadline) {
  MVX_ASSIGN_OR_RETURN(const Events events, OpenEvents(device));
  MVX_ASSIGN_OR_RETURN(CmId owned, device.empty()
                                       ? NewId(events)
                                       : BindToDevice(events, device, peer.get()->sa_family));
  rdma_cm_id* const id = owned.get();
  const auto complete = [&](int result, rdma_cm_event_type expected) {
    return Complete(result, expected, events, peer, deadline);
  };

  const int patience = MillisecondsUntil(deadline);
  MVX_RETURN_IF_ERROR(
      complete(Verbs().resolve_addr(id, nullptr, peer.get(), patience), RDMA_CM_EVENT_ADDR_RESOLVED)
          .status());
  MVX_RETURN_IF_ERROR(
      complete(Verbs().resolve_route(id, patience), RDMA_CM_EVENT_ROUTE_RESOLVED).status());

  MVX_ASSIGN_OR_RETURN(auto connection, Connection::Create(events, std::move(owned)));
  const Request request = {secret, connection->ring_address()};
  rdma_conn_param parameters = Parameters(request);
  MVX_ASSIGN_OR_RETURN(const CmEvent reply,
                       complete(Verbs().connect(id, &parameters), RDMA_CM_EVENT_ESTABLISHED));
  const std::optional<RingAddress> ring = PrivateData<RingAddress>(*reply);
  if (!ring.has_value()) return Unreachable(peer, "its reply is malformed");
  connection->set_peer_ring(*ring);
  return connection;
}

}  // namespace

absl::StatusOr<Listener> Listener::Create(const std::string& device) {
  MVX_ASSIGN_OR_RETURN(Events events, OpenEvents(device));
  MVX_ASSIGN_OR_RETURN(
      CmId id, device.empty() ? BindToAll(events) : BindToDevice(events, device, AF_UNSPEC));
  if (Verbs().listen(id.get(), kBacklog) != 0) return ErrnoError("cannot listen for RDMA");

  Listener listener;
  if (!device.empty()) {
    listener.endpoint_ = NetworkAddress{id->route.addr.src_storage}.ToEndpoint();
  }
  listener.endpoint_.port = ntohs(Verbs().get_src_port(id.get()));
  listener.events_ = std::move(events);
  listener.id_ = std::move(id);
  return listener;
}

absl::StatusOr<std::unique_ptr<Connection>> Listener::Accept(const Key& secret, int cancel) && {
  // The port closes on return, so the secret works once.
  const CmId listening = std::move(id_);
  while (true) {
    MVX_ASSIGN_OR_RETURN(CmEvent event, NextEvent(events_, absl::InfiniteFuture(), cancel));
    if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
    CmId caller(event->id);
    const std::optional<Request> request = PrivateData<Request>(*event);
    // Destroying an id waits until its events have been released.
    event.reset();
    if (!request.has_value() ||
        CRYPTO_memcmp(request->secret.data(), secret.data(), secret.size()) != 0) {
      Verbs().reject(caller.get(), nullptr, 0);
      continue;
    }

    MVX_ASSIGN_OR_RETURN(auto connection, Connection::Create(events_, std::move(caller)));
    connection->set_peer_ring(request->ring);
    const RingAddress ring = connection->ring_address();
    rdma_conn_param parameters = Parameters(ring);
    if (Verbs().accept(connection->id(), &parameters) != 0) {
      return ErrnoError("cannot accept the RDMA connection");
    }
    return connection;
  }
}

absl::StatusOr<std::unique_ptr<Connection>> Dial(const Endpoint& listener,
                                                 const std::string& device, const Key& secret,
                                                 absl::Time deadline) {
  MVX_ASSIGN_OR_RETURN(std::vector<NetworkAddress> addresses, Resolve(listener));
  absl::Status failure;
  for (NetworkAddress& address : addresses) {
    auto connection = DialAddress(address, device, secret, deadline);
    if (connection.ok()) return connection;
    failure.Update(connection.status());
  }
  return failure;
}

}  // namespace mvx::rdma
