// What the end of a gRPC call means. The peer may be a proxy or no gRPC server at all, so each
// status says what arrived, and has the code that gRPC's specification gives to that.

#ifndef MVX_PROTO_TRANSPORT_GRPC_STATUS_H_
#define MVX_PROTO_TRANSPORT_GRPC_STATUS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace mvx {

// The fields that matter in one block of headers or trailers.
struct GrpcHeaders {
  void Add(std::string_view name, std::string_view value);
  bool has_grpc_content() const;

  std::string path;
  std::string content_type;
  std::string http_status;
  std::string grpc_status;
  std::string grpc_message;
};

// Judges a block from the server, which may be the `last` of the call. OK means that the call goes
// on, or that it has ended well.
absl::Status StatusOfResponse(const GrpcHeaders& headers, bool last);

// For the HTTP/2 frames RST_STREAM and GOAWAY, with their error code. Neither is ever OK.
absl::Status StatusOfReset(uint32_t error);
absl::Status StatusOfGoaway(uint32_t error, std::string_view remark);

// A status's message in the form that trailers carry.
std::string ToGrpcMessage(const absl::Status& status);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_GRPC_STATUS_H_
