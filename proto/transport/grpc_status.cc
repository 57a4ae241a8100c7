#include "proto/transport/grpc_status.h"

#include <nghttp2/nghttp2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "proto/transport/connect_error.h"

namespace mvx {

namespace {

// How much of a peer's text is kept for a message.
constexpr size_t kMaxPeerText = 1000;

std::string PercentDecode(const std::string& text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '%' && at + 2 < text.size() && absl::ascii_isxdigit(text[at + 1]) &&
        absl::ascii_isxdigit(text[at + 2])) {
      decoded += absl::HexStringToBytes(text.substr(at + 1, 2));
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

// The peer's own words, to end a message with.
std::string Remark(std::string_view text) {
  return text.empty() ? "" : ": " + Escape(text.substr(0, kMaxPeerText));
}

absl::Status StatusOfHttp(const std::string& status) {
  using enum absl::StatusCode;
  const std::string text = "the answer had HTTP status " + Escape(status);
  if (status == "429" || status == "502" || status == "503" || status == "504") {
    return ConnectFailure(ConnectError::kNotServed, text, kUnavailable);
  }
  if (status == "401") return ConnectFailure(ConnectError::kForbidden, text, kUnauthenticated);
  if (status == "403") return ConnectFailure(ConnectError::kForbidden, text, kPermissionDenied);
  if (status == "400") return ConnectFailure(ConnectError::kNotGrpc, text, kInternal);
  return ConnectFailure(ConnectError::kNotGrpc, text, status == "404" ? kUnimplemented : kUnknown);
}

absl::Status StatusOfTrailers(const GrpcHeaders& trailers) {
  using enum absl::StatusCode;
  // gRPC and abseil number their codes alike.
  uint32_t number = 0;
  const bool known = absl::SimpleAtoi(trailers.grpc_status, &number) &&
                     number <= static_cast<uint32_t>(kUnauthenticated);
  const absl::StatusCode code = known ? static_cast<absl::StatusCode>(number) : kUnknown;
  if (code == kOk) return absl::OkStatus();
  const std::string reason = PercentDecode(trailers.grpc_message);
  // A follower refuses a leader with these codes, in words that are meant for the operator.
  const bool refusal = code == kResourceExhausted || code == kPermissionDenied;
  if (refusal && !reason.empty()) return {code, Printable(reason)};
  const std::string text = absl::StrCat("the call ended with gRPC status ",
                                        absl::StatusCodeToString(code), Remark(reason));
  if (refusal) return {code, text};
  return ConnectFailure(code == kUnimplemented ? ConnectError::kNotGrpc : ConnectError::kNotServed,
                        text, code);
}

absl::StatusCode CodeOfReset(uint32_t error) {
  switch (error) {
    case NGHTTP2_REFUSED_STREAM:
      return absl::StatusCode::kUnavailable;
    case NGHTTP2_CANCEL:
      return absl::StatusCode::kCancelled;
    case NGHTTP2_ENHANCE_YOUR_CALM:
      return absl::StatusCode::kResourceExhausted;
    case NGHTTP2_INADEQUATE_SECURITY:
      return absl::StatusCode::kPermissionDenied;
    default:
      return absl::StatusCode::kInternal;
  }
}

}  // namespace

void GrpcHeaders::Add(std::string_view name, std::string_view value) {
  value = value.substr(0, kMaxPeerText);
  if (name == ":path") path = value;
  if (name == "content-type") content_type = value;
  if (name == ":status") http_status = value;
  if (name == "grpc-status") grpc_status = value;
  if (name == "grpc-message") grpc_message = value;
}

bool GrpcHeaders::has_grpc_content() const {
  const std::string type = absl::AsciiStrToLower(content_type.substr(0, content_type.find(';')));
  return type == "application/grpc" || type == "application/grpc+proto";
}

absl::Status StatusOfResponse(const GrpcHeaders& headers, bool last) {
  // A failure that has a gRPC status is known by that, whatever its HTTP status.
  if (!headers.grpc_status.empty()) {
    if (absl::Status status = StatusOfTrailers(headers); !status.ok()) return status;
  }
  // Trailers have no HTTP status, and one of 1xx is followed by another.
  if (!headers.http_status.empty() && !headers.http_status.starts_with('1')) {
    if (headers.http_status != "200") return StatusOfHttp(headers.http_status);
    if (!headers.has_grpc_content()) {
      return ConnectFailure(ConnectError::kNotGrpc,
                            absl::StrCat("the answer had content-type \"",
                                         Escape(headers.content_type), "\", which is not gRPC's"),
                            absl::StatusCode::kUnknown);
    }
  }
  if (!last || !headers.grpc_status.empty()) return absl::OkStatus();
  return ConnectFailure(ConnectError::kNotGrpc, "the call ended without a gRPC status",
                        absl::StatusCode::kUnknown);
}

absl::Status StatusOfReset(uint32_t error) {
  return ConnectFailure(
      error == NGHTTP2_INADEQUATE_SECURITY ? ConnectError::kForbidden : ConnectError::kInterrupted,
      absl::StrCat("the call was reset (HTTP/2 RST_STREAM, ", nghttp2_http2_strerror(error), ")"),
      CodeOfReset(error));
}

absl::Status StatusOfGoaway(uint32_t error, std::string_view remark) {
  return ConnectFailure(ConnectError::kInterrupted,
                        absl::StrCat("the peer shut the connection down (HTTP/2 GOAWAY, ",
                                     nghttp2_http2_strerror(error), ")", Remark(remark)));
}

std::string ToGrpcMessage(const absl::Status& status) {
  std::string encoded;
  for (const char c : status.message()) {
    if (absl::ascii_isgraph(c) && c != '%') {
      encoded += c;
    } else {
      absl::StrAppend(&encoded, "%", absl::BytesToHexString({&c, 1}));
    }
  }
  return encoded;
}

}  // namespace mvx
