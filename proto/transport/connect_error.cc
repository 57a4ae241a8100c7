#include "proto/transport/connect_error.h"

#include <cerrno>
#include <cstring>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace mvx {
namespace {

constexpr char kPayloadName[] = "mvx/ConnectError";

constexpr char kCheckNetwork[] = "Check the address, the route to it and any firewall between.";
constexpr char kCheckAuthority[] =
    "Give both ends unexpired credentials from one `mvxctl certs` folder, and check that the port "
    "is mvx-follower's.";

// One row for each ConnectError, in its order. Without a cause, the failure's message is shown.
constexpr struct {
  const char* cause;
  const char* remedy;
} kConnectErrors[] = {
    {"connection refused", "Start mvx-follower there, or check its --listen address."},
    {"no route to host", kCheckNetwork},
    {"the network is unreachable", kCheckNetwork},
    {"its certificate is for another name",
     "Call it by the name that was given to `mvxctl certs`, or issue it one for this name."},
    {"its certificate is from another CA, or has expired", kCheckAuthority},
    {"it hung up during the TLS handshake",
     "See the follower's log, and check that the port is mvx-follower's."},
    {"it did not accept this leader's certificate", kCheckAuthority},
    {"the TLS handshake failed", kCheckAuthority},
    {nullptr, "Check that mvx-follower runs there, and that any proxy before it can reach it."},
    {nullptr, "Have the proxy at that address let this leader through, or bypass it."},
    {nullptr,
     "Check that the port is mvx-follower's, and that any proxy before it passes gRPC on."},
    {nullptr, "Try again, and see the logs of the follower and of any proxy before it."},
};

}  // namespace

absl::Status ConnectFailure(ConnectError error, const std::string& message, absl::StatusCode code) {
  absl::Status failure(code, message);
  failure.SetPayload(kPayloadName, absl::Cord(std::string(1, static_cast<char>(error))));
  return failure;
}

absl::Status SocketFailure(int error) {
  using enum ConnectError;
  const std::string text = strerror(error);
  if (error == ECONNREFUSED) return ConnectFailure(kRefused, text);
  if (error == EHOSTUNREACH) return ConnectFailure(kNoRoute, text);
  if (error == ENETUNREACH || error == EADDRNOTAVAIL) return ConnectFailure(kNoNetwork, text);
  if (error == ECONNRESET || error == EPIPE) return ConnectFailure(kNotAccepted, text);
  return absl::UnavailableError(text);
}

std::optional<ConnectError> ConnectErrorOf(const absl::Status& failure) {
  const auto payload = failure.GetPayload(kPayloadName);
  if (!payload.has_value()) return std::nullopt;
  return static_cast<ConnectError>((*payload)[0]);
}

bool IsUnreachable(const absl::Status& failure) {
  const std::optional<ConnectError> error = ConnectErrorOf(failure);
  return absl::IsDeadlineExceeded(failure) || error == ConnectError::kRefused ||
         error == ConnectError::kNoRoute || error == ConnectError::kNoNetwork;
}

bool MayPass(const absl::Status& failure) {
  const std::optional<ConnectError> error = ConnectErrorOf(failure);
  if (error == ConnectError::kRefused || error == ConnectError::kOtherName ||
      error == ConnectError::kUntrusted) {
    return false;
  }
  // A proxy that restarts resets its calls, with whichever code it likes.
  if (error == ConnectError::kInterrupted) return true;
  return absl::IsUnavailable(failure) || absl::IsDeadlineExceeded(failure) ||
         absl::IsNotFound(failure);
}

absl::Status ExplainConnectError(const Endpoint& follower, const absl::Status& failure) {
  const auto explain = [&](const std::string& cause, const char* remedy) {
    absl::Status explained(failure.code(), absl::StrCat("cannot use follower ", follower.ToString(),
                                                        ": ", cause, ".\n", remedy));
    if (const auto payload = failure.GetPayload(kPayloadName))
      explained.SetPayload(kPayloadName, *payload);
    return explained;
  };
  const std::string text = Printable(std::string(failure.message()));
  if (const std::optional<ConnectError> error = ConnectErrorOf(failure)) {
    const auto& [cause, remedy] = kConnectErrors[static_cast<size_t>(*error)];
    return explain(cause != nullptr ? cause : text, remedy);
  }
  switch (failure.code()) {
    case absl::StatusCode::kNotFound:
      return explain(text, "Check the spelling, or use the follower's IP address.");
    case absl::StatusCode::kDeadlineExceeded:
      return explain("it did not answer in time",
                     "Check that mvx-follower runs there, and that no firewall drops its port.");
    case absl::StatusCode::kResourceExhausted:
      return explain(text, "Try again later, or use another follower.");
    case absl::StatusCode::kPermissionDenied:
      return explain(text, "Pass --credentials the leader folder that `mvxctl certs` made.");
    case absl::StatusCode::kUnimplemented:
      return explain("it speaks another protocol", "Run the same release of mvx at both ends.");
    default:
      return explain(text, kCheckAuthority);
  }
}

}  // namespace mvx
