#include "proto/transport/connect_error.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace mvx {
namespace {

// Failures to connect have few codes, and keep their cause in the text.
struct Symptom {
  const char* text;
  bool unreachable;
  const char* cause;
  const char* remedy;
};

constexpr char kNotAccepted[] = "it did not accept this leader's certificate";
constexpr char kCheckNetwork[] = "Check the address, the route to it and any firewall between.";
constexpr char kCheckAuthority[] =
    "Give both ends unexpired credentials from one `mvxctl certs` folder, and check that the port "
    "is mvx-follower's.";

constexpr Symptom kSymptoms[] = {
    {"connection refused", true, "connection refused",
     "Start mvx-follower there, or check its --listen address."},
    {"no route to host", true, "no route to host", kCheckNetwork},
    {"network is unreachable", true, "the network is unreachable", kCheckNetwork},
    {"cannot assign requested address", true, "the network is unreachable", kCheckNetwork},
    {"is for another name", false, "its certificate is for another name",
     "Call it by the name that was given to `mvxctl certs`, or issue it one for this name."},
    {"is not trusted", false, "its certificate is from another CA, or has expired",
     kCheckAuthority},
    {"hung up during", false, "it hung up during the TLS handshake",
     "See the follower's log, and check that the port is mvx-follower's."},
    // Under TLS 1.3 a client learns only after its handshake that it was not accepted.
    {"alert unknown ca", false, kNotAccepted, kCheckAuthority},
    {"certificate", false, kNotAccepted, kCheckAuthority},
    {"connection was closed", false, kNotAccepted, kCheckAuthority},
    {"connection reset", false, kNotAccepted, kCheckAuthority},
    {"broken pipe", false, kNotAccepted, kCheckAuthority},
    {"tls failed", false, "the TLS handshake failed", kCheckAuthority},
};

const Symptom* FindSymptom(const absl::Status& failure) {
  const std::string text = absl::AsciiStrToLower(failure.message());
  for (const Symptom& symptom : kSymptoms) {
    if (absl::StrContains(text, symptom.text)) return &symptom;
  }
  return nullptr;
}

}  // namespace

bool IsUnreachable(const absl::Status& failure) {
  const Symptom* symptom = FindSymptom(failure);
  return absl::IsDeadlineExceeded(failure) || (symptom != nullptr && symptom->unreachable);
}

absl::Status ExplainConnectError(const Endpoint& follower, const absl::Status& failure) {
  const auto explain = [&](const std::string& cause, const char* remedy) {
    return absl::Status(failure.code(), absl::StrCat("cannot use follower ", follower.ToString(),
                                                     ": ", cause, ".\n", remedy));
  };
  const std::string text = Printable(std::string(failure.message()));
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
      const Symptom* symptom = FindSymptom(failure);
      if (symptom != nullptr) return explain(symptom->cause, symptom->remedy);
      return explain(text, kCheckAuthority);
  }
}

}  // namespace mvx
