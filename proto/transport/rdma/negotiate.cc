#include "proto/transport/rdma/negotiate.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "proto/transport/rdma/host.h"
#include "proto/transport/rdma/negotiation.pb.h"
#include "proto/transport/rdma/prelude.h"
#include "proto/transport/rdma/rdma_channel.h"
#include "proto/transport/rdma/rendezvous.h"

namespace mvx {
namespace rdma {
namespace {

// No protobuf message begins so, since there is no field 0.
constexpr std::string_view kOfferMark("\0", 1);

// How long `auto` tries a fabric that swallows its packets.
constexpr absl::Duration kAutoDialTimeout = absl::Seconds(5);

// The end of a negotiation that both ends saw through. If the connection is an error, they both
// know that, and the channel is still good.
struct Agreement {
  absl::StatusOr<std::unique_ptr<Connection>> connection;
  std::optional<ChannelKeys> keys = std::nullopt;
};

std::string ToBytes(const Key& key) { return {key.begin(), key.end()}; }

bool FromBytes(const std::string& bytes, Key& key) {
  if (bytes.size() != key.size()) return false;
  std::memcpy(key.data(), bytes.data(), key.size());
  return true;
}

absl::Status Malformed() { return absl::DataLossError("the negotiation of RDMA was malformed"); }

absl::Status PeerError(absl::string_view peer, const std::string& text) {
  return absl::UnavailableError(absl::StrCat("on the ", peer, ": ", Printable(text)));
}

void Send(Prelude& control, const google::protobuf::MessageLite& message,
          std::string_view mark = {}) {
  control.SendNegotiation(
      std::make_shared<const std::string>(std::string(mark) + message.SerializeAsString()));
}

template <typename T>
absl::StatusOr<T> Receive(Prelude& control, absl::Time deadline, std::string_view mark = {}) {
  MVX_ASSIGN_OR_RETURN(const std::string bytes, control.Receive(deadline));
  T message;
  if (!message.ParseFromString(bytes.substr(mark.size()))) return Malformed();
  return message;
}

// The last step, which is the same at both ends.
absl::StatusOr<Agreement> Settle(Prelude& control,
                                 absl::StatusOr<std::unique_ptr<Connection>> connection,
                                 bool encrypt, absl::string_view peer, absl::Time deadline) {
  MVX_ASSIGN_OR_RETURN(const Key header_key, RandomKey());
  wire::Readiness ours;
  if (!connection.ok()) {
    ours.set_error(std::string(connection.status().message()));
  } else if (encrypt) {
    ours.set_header_key(ToBytes(header_key));
    ours.set_piece_key(ToBytes((*connection)->pool().key()));
  }
  // A follower that was only told to stop waiting has no cause to add to the leader's.
  const bool blameless = absl::IsCancelled(connection.status());
  if (blameless) ours.clear_error();
  Send(control, ours);

  MVX_ASSIGN_OR_RETURN(const auto theirs, Receive<wire::Readiness>(control, deadline));
  // Where both ends failed, being refused is the symptom and the other error is the cause.
  if (!theirs.error().empty() &&
      (connection.ok() || blameless || absl::IsUnavailable(connection.status()))) {
    return Agreement{PeerError(peer, theirs.error())};
  }
  if (blameless) return absl::PermissionDeniedError("the leader's RDMA connection went elsewhere");
  if (!connection.ok() || !encrypt) return Agreement{std::move(connection)};

  ChannelKeys keys = {header_key, {}};
  if (!FromBytes(theirs.header_key(), keys.peer.header) ||
      !FromBytes(theirs.piece_key(), keys.peer.piece)) {
    return Malformed();
  }
  return Agreement{std::move(connection), keys};
}

bool AllowsClear(const TransportOptions& options) {
  return options.encryption == RdmaEncryption::kOffForTrustedFabric;
}

absl::StatusOr<Agreement> Lead(Prelude& control, const std::string& host,
                               const TransportOptions& options, absl::Duration timeout) {
  MVX_ASSIGN_OR_RETURN(const Key secret, RandomKey());
  wire::Offer offer;
  offer.set_version(kTransportVersion);
  offer.set_secret(ToBytes(secret));
  offer.set_allows_clear(AllowsClear(options));
  Send(control, offer, kOfferMark);

  MVX_ASSIGN_OR_RETURN(const auto invitation,
                       Receive<wire::Invitation>(control, absl::Now() + timeout));
  if (!invitation.refusal().empty()) {
    return Agreement{PeerError("follower", invitation.refusal())};
  }
  const bool redirected = !invitation.host().empty();
  if (!std::in_range<uint16_t>(invitation.port()) ||
      (redirected && !IsIpAddress(invitation.host()))) {
    return Malformed();
  }

  const absl::Duration patience =
      options.transport == Transport::kAuto ? std::min(timeout, kAutoDialTimeout) : timeout;
  auto connection =
      Dial({redirected ? invitation.host() : host, static_cast<uint16_t>(invitation.port())},
           options.device, secret, absl::Now() + patience);
  const bool encrypt = !AllowsClear(options) || !invitation.allows_clear();
  return Settle(control, std::move(connection), encrypt, "follower", absl::Now() + timeout);
}

absl::StatusOr<Listener> Consider(const wire::Offer& offer, const TransportOptions& options) {
  if (options.transport == Transport::kGrpc) {
    return absl::FailedPreconditionError("it runs with --transport grpc.\nUse auto at both ends.");
  }
  if (offer.version() != kTransportVersion) {
    return absl::UnimplementedError(absl::StrCat(
        "its RDMA transport has version ", kTransportVersion, ", and the leader's has ",
        offer.version(), ".\nInstall the same release of mvx on both hosts."));
  }
  return Listener::Create(options.device);
}

absl::StatusOr<Agreement> Follow(Prelude& control, const TransportOptions& options) {
  MVX_ASSIGN_OR_RETURN(const auto offer,
                       Receive<wire::Offer>(control, absl::InfiniteFuture(), kOfferMark));
  absl::StatusOr<Listener> listener = Consider(offer, options);
  wire::Invitation invitation;
  if (!listener.ok()) {
    invitation.set_refusal(std::string(listener.status().message()));
    Send(control, invitation);
    return Agreement{listener.status()};
  }
  Key secret;
  if (!FromBytes(offer.secret(), secret)) return Malformed();
  // If the leader speaks again before it has connected, it has given up.
  MVX_ASSIGN_OR_RETURN(const int given_up, control.WatchNext());
  invitation.set_host(listener->endpoint().host);
  invitation.set_port(listener->endpoint().port);
  invitation.set_allows_clear(AllowsClear(options));
  Send(control, invitation);

  const bool encrypt = !AllowsClear(options) || !offer.allows_clear();
  return Settle(control, (*std::move(listener)).Accept(secret, given_up), encrypt, "leader",
                absl::InfiniteFuture());
}

// `subject` begins the sentence that tells why RDMA is not in use.
absl::StatusOr<std::unique_ptr<Channel>> Conclude(absl::StatusOr<Agreement> agreement,
                                                  std::unique_ptr<Prelude> control,
                                                  const TransportOptions& options,
                                                  const std::string& subject) {
  if (agreement.ok() && agreement->connection.ok()) {
    return MakeRdmaChannel(*std::move(agreement->connection), agreement->keys, std::move(control));
  }
  const absl::Status& cause = agreement.ok() ? agreement->connection.status() : agreement.status();
  const std::string text = absl::StrCat(subject, ": ", cause.message());
  if (!agreement.ok() || options.transport == Transport::kRdma) {
    return absl::Status(cause.code(), text);
  }
  LogInfo(text);
  return std::unique_ptr<Channel>(std::move(control));
}

}  // namespace
}  // namespace rdma

absl::Status CheckTransportOptions(const TransportOptions& options) {
  const bool demanded = options.transport == Transport::kRdma ||
                        (options.transport == Transport::kAuto && !options.device.empty());
  return demanded ? rdma::RequireDevice(options.device) : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Channel>> OfferTransport(std::unique_ptr<Channel> channel,
                                                        const Endpoint& follower,
                                                        const TransportOptions& options,
                                                        absl::Duration timeout) {
  if (options.transport == Transport::kGrpc ||
      (options.transport == Transport::kAuto && rdma::ListDevices().empty())) {
    return channel;
  }
  auto control = std::make_unique<rdma::Prelude>(std::move(channel));
  auto agreement = rdma::Lead(*control, follower.host, options, timeout);
  return rdma::Conclude(std::move(agreement), std::move(control), options,
                        "cannot use RDMA with follower " + follower.ToString());
}

absl::StatusOr<std::unique_ptr<Channel>> AnswerTransport(std::unique_ptr<Channel> channel,
                                                         const TransportOptions& options) {
  auto control = std::make_unique<rdma::Prelude>(std::move(channel));
  if (!control->NextStartsWith(rdma::kOfferMark)) {
    if (options.transport != Transport::kRdma) return std::unique_ptr<Channel>(std::move(control));
    return absl::FailedPreconditionError("the leader did not offer RDMA");
  }
  auto agreement = rdma::Follow(*control, options);
  return rdma::Conclude(std::move(agreement), std::move(control), options, "cannot use RDMA");
}

}  // namespace mvx
